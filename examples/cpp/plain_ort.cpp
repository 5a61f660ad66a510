// Runs a model with `--nms fused` in plain ONNX Runtime: plain_ort MODEL INPUT
// INPUT holds one image's float32 values, as NumPy's tofile() writes them.
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: plain_ort MODEL INPUT\n";
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(GRAFT_OPS);
  options.RegisterCustomOpsLibrary(GRAFT_ENGINE);  // only a compiled model needs it
  Ort::Session session(environment, argv[1], options);

  Ort::AllocatorWithDefaultOptions allocator;
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  shape.at(0) = 1;
  Ort::Value input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  const size_t bytes = input.GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float);
  if (!std::ifstream(argv[2], std::ios::binary)
           .read(input.GetTensorMutableData<char>(), static_cast<std::streamsize>(bytes))) {
    throw std::runtime_error("the input must have " + std::to_string(bytes) + " bytes");
  }

  const Ort::AllocatedStringPtr name = session.GetInputNameAllocated(0, allocator);
  const char* inputName = name.get();
  const char* outputName = "detections";
  const auto outputs = session.Run(Ort::RunOptions(), &inputName, &input, 1, &outputName, 1);

  // A row is x1, y1, x2, y2, score and class. Rows of zeros follow the last detection.
  const std::vector<int64_t> sizes = outputs[0].GetTensorTypeAndShapeInfo().GetShape();
  const auto* row = outputs[0].GetTensorData<float>();
  for (int64_t i = 0; i < sizes[1] && row[4] > 0; ++i, row += sizes[2]) {
    for (int column = 0; column < 6; ++column) {
      std::cout << row[column] << (column < 5 ? ' ' : '\n');
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
