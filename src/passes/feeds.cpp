#include "passes/feeds.h"

#include <algorithm>

#include "support/error.h"
#include "support/numpy_files.h"

namespace graft::passes {
namespace {

Tensor fit(const Tensor& array, const Input& input, const std::filesystem::path& file) {
  Shape wanted = input.declared;
  Shape shape = array.shape();
  if (input.batched) {
    wanted[0] = kDynamic;
    if (shape.size() + 1 == wanted.size()) shape.insert(shape.begin(), 1);
  }
  const auto fits = [](int64_t found, int64_t size) { return size == kDynamic || found == size; };
  // Whole numbers for a float input are usually raw pixels, which the model would misread.
  if (!std::ranges::equal(shape, wanted, fits) ||
      isFloating(array.type()) != isFloating(input.type)) {
    throw badInput("the array in {} does not fit the input '{}'", file.string(), input.name)
        .found(fmt::format("{} {}", nameOf(array.type()), describe(array.shape())))
        .expected(fmt::format("{} {}", nameOf(input.type), describe(wanted)));
  }
  return array.reshaped(shape).cast(input.type);
}

}  // namespace

runtime::Tensors readArrays(const std::filesystem::path& file, const Inputs& inputs) {
  const std::vector<NamedTensor> arrays = readNumpyFile(file);
  runtime::Tensors whole;
  for (const Input& input : inputs.all()) {
    const bool sole = arrays.size() == 1 && inputs.all().size() == 1;
    const auto array =
        sole ? arrays.begin() : std::ranges::find(arrays, input.name, &NamedTensor::name);
    if (array == arrays.end()) {
      throw badInput("{} has no array for the input '{}'", file.string(), input.name)
          .hint("use a .npz file with one array per input, named after it");
    }
    whole[input.name] = fit(array->tensor, input, file);
  }
  return whole;
}

graph::InputShapes shapesOf(const runtime::Tensors& feeds) {
  graph::InputShapes shapes;
  for (const auto& [name, tensor] : feeds) shapes[name] = tensor.shape();
  return shapes;
}

std::vector<runtime::Tensors> readFeeds(const std::filesystem::path& file, const Inputs& inputs) {
  runtime::Tensors whole = readArrays(file, inputs);
  std::optional<int64_t> count;
  for (const Input& input : inputs.all()) {
    const Tensor& tensor = whole[input.name];
    if (tensor.size() == 0) {
      throw badInput("the array in {} for the input '{}' is empty", file.string(), input.name);
    }
    if (!input.batched) continue;
    if (count && *count != tensor.shape()[0]) {
      throw badInput("the arrays in {} differ in batch size", file.string());
    }
    count = tensor.shape()[0];
  }
  std::vector<runtime::Tensors> images(count.value_or(1), whole);
  for (const Input& input : inputs.all()) {
    for (int64_t i = 0; input.batched && i < std::ssize(images); ++i) {
      images[i][input.name] = whole[input.name].rows(i, 1);
    }
  }
  return images;
}

std::optional<Tensor> sizeFeed(const Input& input, ImageSize size, float zoom) {
  const float height = zoom * static_cast<float>(size.height);
  const float width = zoom * static_cast<float>(size.width);
  const auto pair = [&](float a, float b) {
    return Tensor::of<float>({1, 2}, {a, b}).cast(input.type);
  };
  if (input.shape.size() != 2 || !input.batched) return std::nullopt;
  if (input.name == "scale_factor") return pair(1 / zoom, 1 / zoom);
  if (input.name == "im_shape") return pair(height / zoom, width / zoom);
  if (input.name == "orig_target_sizes") return pair(width, height);
  return std::nullopt;
}

runtime::Tensors joinFeeds(std::span<const runtime::Tensors> images, const Inputs& inputs) {
  runtime::Tensors batch = images[0];
  for (const Input& input : inputs.all()) {
    if (!input.batched) continue;
    std::vector<Tensor> parts;
    for (const runtime::Tensors& image : images) parts.push_back(image.at(input.name));
    batch[input.name] = Tensor::stack(parts);
  }
  return batch;
}

}  // namespace graft::passes
