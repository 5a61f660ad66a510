#include "passes/feeds.h"

#include <algorithm>

#include "support/error.h"
#include "support/numpy_files.h"

namespace graft::passes {
namespace {

Tensor fit(const Tensor& array, const Input& input, const std::filesystem::path& file) {
  Shape wanted = input.declared;
  Shape shape = array.shape();
  if (const auto axis = input.batchAxis) {
    wanted[*axis] = kDynamic;
    if (shape.size() + 1 == wanted.size()) shape.insert(shape.begin() + *axis, 1);
  }
  const auto fits = [](int64_t found, int64_t size) { return size == kDynamic || found == size; };
  // Integers for a float input are usually raw pixels, which the model would misread.
  if (!std::ranges::equal(shape, wanted, fits) ||
      isFloating(array.type()) != isFloating(input.type)) {
    throw badInput("the array in {} does not fit the input '{}'", file.string(), input.name)
        .found(fmt::format("{} {}", nameOf(array.type()), describe(array.shape())))
        .expected(fmt::format("{} {}", nameOf(input.type), describe(wanted)));
  }
  return array.reshaped(shape).cast(input.type);
}

}  // namespace

std::vector<SampleFile> readSampleFiles(std::span<const std::filesystem::path> files) {
  std::vector<SampleFile> samples;
  for (const std::filesystem::path& file : files) {
    samples.push_back({file});
    if (!isNumpyFile(file)) continue;
    samples.back().arrays = readNumpyFile(file);
    if (samples.back().arrays.empty()) throw badInput("{} holds no array", file.string());
  }
  return samples;
}

const Tensor* arrayFor(const SampleFile& file, const std::string& input, bool sole) {
  if (sole && file.arrays.size() == 1) return &file.arrays[0].tensor;
  const auto array = std::ranges::find(file.arrays, input, &NamedTensor::name);
  return array == file.arrays.end() ? nullptr : &array->tensor;
}

runtime::Tensors fitArrays(const SampleFile& file, const Inputs& inputs) {
  runtime::Tensors whole;
  for (const Input& input : inputs.all()) {
    const Tensor* array = arrayFor(file, input.name, inputs.all().size() == 1);
    if (array == nullptr) {
      throw badInput("{} has no array for the input '{}'", file.path.string(), input.name)
          .hint("use a .npz file with one array per input, named after it");
    }
    whole[input.name] = fit(*array, input, file.path);
  }
  return whole;
}

graph::InputShapes shapesOf(const runtime::Tensors& feeds) {
  graph::InputShapes shapes;
  for (const auto& [name, tensor] : feeds) shapes[name] = tensor.shape();
  return shapes;
}

std::vector<runtime::Tensors> splitFeeds(const SampleFile& file, const Inputs& inputs) {
  const runtime::Tensors whole = fitArrays(file, inputs);
  std::optional<int64_t> count;
  for (const Input& input : inputs.all()) {
    if (!input.batchAxis) continue;
    const int64_t size = whole.at(input.name).shape()[*input.batchAxis];
    if (inputs.runsWholeFiles() && (size == 0 || count.value_or(size) != size)) return {};
    if (size == 0) {
      throw badInput("the array in {} for the input '{}' is empty", file.path.string(), input.name);
    }
    if (count.value_or(size) != size) {
      throw badInput("the arrays in {} differ in batch size", file.path.string())
          .hint(fmt::format("if '{0}' has no batch, add `--batch-axis {0}=none`", input.name));
    }
    count = size;
  }
  std::vector<runtime::Tensors> samples(count.value_or(1), whole);
  for (const Input& input : inputs.all()) {
    if (!input.batchAxis) continue;
    const size_t axis = *input.batchAxis;
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      samples[i][input.name] = whole.at(input.name).slice(axis, i, 1);
    }
  }
  return samples;
}

std::vector<runtime::Tensors> readFeeds(const std::filesystem::path& file, const Inputs& inputs) {
  return splitFeeds({file, readNumpyFile(file)}, inputs);
}

Tensor cycled(const Tensor& samples, const Input& input, int64_t batch) {
  if (!input.batchAxis) return samples;
  const size_t axis = *input.batchAxis;
  std::vector<Tensor> parts;
  while (std::ssize(parts) < batch) {
    parts.push_back(samples.slice(axis, std::ssize(parts) % samples.shape()[axis], 1));
  }
  return Tensor::stack(parts, axis);
}

std::optional<Tensor> sizeFeed(const Input& input, ImageSize size, float zoom) {
  const float height = zoom * static_cast<float>(size.height);
  const float width = zoom * static_cast<float>(size.width);
  const auto pair = [&](float a, float b) {
    return Tensor::of<float>({1, 2}, {a, b}).cast(input.type);
  };
  if (input.name == "pixel_mask" && input.shape.size() == 3) {
    const Shape shape = {1, input.declared[1] == kDynamic ? size.height : input.declared[1],
                         input.declared[2] == kDynamic ? size.width : input.declared[2]};
    return Tensor::of(shape, std::vector<uint8_t>(elementCount(shape), 1)).cast(input.type);
  }
  if (input.shape.size() != 2 || input.batchAxis != 0) return std::nullopt;
  if (input.name == "scale_factor") return pair(1 / zoom, 1 / zoom);
  if (input.name == "im_shape") return pair(height / zoom, width / zoom);
  if (input.name == "orig_target_sizes") return pair(width, height);
  return std::nullopt;
}

runtime::Tensors joinFeeds(std::span<const runtime::Tensors> samples, const Inputs& inputs) {
  runtime::Tensors batch = samples[0];
  for (const Input& input : inputs.all()) {
    if (!input.batchAxis) continue;
    std::vector<Tensor> parts;
    for (const runtime::Tensors& sample : samples) parts.push_back(sample.at(input.name));
    batch[input.name] = Tensor::stack(parts, input.batchAxis.value());
  }
  return batch;
}

}  // namespace graft::passes
