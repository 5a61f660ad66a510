// Gives a detector NMS, compiles it for the CPU, and runs it: detect MODEL OUTPUT PICTURE...
#include <graft/graft.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::cerr << "usage: detect MODEL OUTPUT PICTURE...\n";
    return 2;
  }
  const std::filesystem::path output = argv[2];
  graft::convert(argv[1], output,
                 {.dynamicBatch = true, .nms = graft::NmsOptions{.confidence = 0.5F}});
  graft::compile(output, output);

  const std::vector<std::filesystem::path> pictures(argv + 3, argv + argc);
  const graft::Detector detector(output);
  const graft::RunSummary summary =
      detector.detectFiles(pictures, [](const graft::FileResult& result) {
        if (!result.error.empty()) std::cerr << result.error << '\n';
        for (const graft::Detection& found : result.detections) {
          std::cout << result.file.filename().string() << ' ' << found.name << ' ' << found.score;
          for (const float edge : found.box) std::cout << ' ' << edge;
          std::cout << '\n';
        }
      });
  return summary.failures == 0 ? 0 : 2;
} catch (const graft::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return error.kind() == graft::Error::Kind::kCheckFailed ? 1 : 2;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
