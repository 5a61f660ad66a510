#include "verify/samples.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "image/codecs.h"
#include "image/folders.h"
#include "passes/feeds.h"
#include "support/error.h"
#include "support/numpy_files.h"

namespace graft::verify {
namespace {

// Overlapping ellipses with some grain: edges and areas at many scales, as a network expects.
// They are vivid, grey and muted in turn: what colour filters make of grey is mostly rounding
// error.
image::Image generatedPicture(size_t index, std::mt19937& random) {
  const int saturation = std::array{4, 0, 1}[index % 3];
  constexpr int kSide = 256;
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  image::Image picture(kSide, kSide);
  for (int shape = 0; shape < 24; ++shape) {
    std::array colour = {below(240), below(240), below(240)};
    for (int& value : colour) value = colour[0] + (value - colour[0]) * saturation / 4;
    const std::array centre = {below(kSide), below(kSide)};
    const int largest = shape == 0 ? 0 : kSide / (2 + shape / 4);
    const std::array radius = {largest == 0 ? 2 * kSide : 4 + below(largest),
                               largest == 0 ? 2 * kSide : 4 + below(largest)};
    for (int y = std::max(0, centre[1] - radius[1]); y < std::min(kSide, centre[1] + radius[1]);
         ++y) {
      for (int x = std::max(0, centre[0] - radius[0]); x < std::min(kSide, centre[0] + radius[0]);
           ++x) {
        const double u = static_cast<double>(x - centre[0]) / radius[0];
        const double v = static_cast<double>(y - centre[1]) / radius[1];
        if (u * u + v * v > 1) continue;
        const int grain = below(16);
        for (int c = 0; c < 3; ++c) {
          picture.pixel(x, y)[c] = static_cast<uint8_t>(colour[c] + grain);
        }
      }
    }
  }
  return picture;
}

// From 0 to 1. As integers that is 0 or 1, which is a valid index, mask or size for most models.
Tensor noise(ElementType type, const Shape& shape, float top, std::mt19937& random) {
  const Tensor tensor(ElementType::kFloat, shape);
  for (float& value : tensor.values<float>()) {
    value = top * 0x1p-24F * static_cast<float>(random() >> 8);
  }
  return tensor.cast(type);
}

}  // namespace

std::vector<size_t> indicesFrom(size_t first, size_t count) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

Samples::Samples(passes::Inputs inputs, const image::Preprocess& preprocess,
                 std::span<const std::filesystem::path> files)
    : inputs_(std::move(inputs)), preprocess_(preprocess) {
  for (const std::filesystem::path& file : files) {
    if (isNumpyFile(file)) {
      for (runtime::Tensors& arrays : passes::readFeeds(file, inputs_)) {
        given_.push_back({"", std::move(arrays)});
      }
    } else if (inputs_.image() == nullptr) {
      throw badInput("the sample {} cannot be used: no input of the model takes a picture",
                     file.string())
          .hint("give a .npy or .npz file");
    } else if (std::filesystem::is_directory(file)) {
      for (const std::string& name : image::picturesBelow(file)) {
        given_.push_back({file / name, {}});
      }
    } else {
      given_.push_back({file, {}});
    }
  }
}

Samples Samples::resized() const {
  Samples other = *this;
  other.inputs_ = inputs_.resized();
  std::erase_if(other.given_, [](const Given& given) { return given.picture.empty(); });
  return other;
}

bool Samples::shareABatch(const runtime::Tensors& a, const runtime::Tensors& b) const {
  return std::ranges::all_of(inputs_.all(), [&](const passes::Input& input) {
    const Tensor& one = a.at(input.name);
    const Tensor& other = b.at(input.name);
    return one.shape() == other.shape() &&
           (input.batched || std::ranges::equal(one.bytes(), other.bytes()));
  });
}

std::vector<Samples> Samples::groups() const {
  Samples empty = *this;
  empty.given_.clear();
  std::vector<Samples> all = {empty};
  std::vector<const runtime::Tensors*> firsts;
  for (const Given& given : given_) {
    size_t group = 0;
    if (given.picture.empty()) {
      while (group < firsts.size() && !shareABatch(*firsts[group], given.arrays)) ++group;
      if (group == firsts.size()) firsts.push_back(&given.arrays);
      if (group == all.size()) all.push_back(empty);
    }
    all[group].given_.push_back(given);
  }
  return all;
}

std::vector<Samples::Batch> Samples::batches(size_t size, size_t least) const {
  std::vector<Batch> all;
  size_t generated = least - std::min(least, givenCount());
  for (Samples& own : groups()) {
    const auto group = std::make_shared<const Samples>(std::move(own));
    const size_t count = group->givenCount() + std::exchange(generated, 0);
    for (size_t first = 0; first < count; first += size) {
      all.push_back({group, indicesFrom(first, size)});
    }
  }
  return all;
}

runtime::Tensors Samples::sample(size_t index) const {
  if (index < given_.size() && given_[index].picture.empty()) return given_[index].arrays;
  // Arrays decide the open sizes, so that all samples can share a batch, and the inputs without
  // one.
  const auto arrays =
      std::ranges::find_if(given_, [](const Given& given) { return given.picture.empty(); });
  runtime::Tensors feeds;
  for (const passes::Input& input : inputs_.all()) {
    Shape shape = input.shape;
    if (input.batched) shape[0] = 1;
    if (arrays != given_.end()) shape = arrays->arrays.at(input.name).shape();
    feeds[input.name] = arrays != given_.end() && !input.batched ? arrays->arrays.at(input.name)
                                                                 : generated(input, shape, index);
  }
  return feeds;
}

Tensor Samples::generated(const passes::Input& input, const Shape& shape, size_t index) const {
  std::mt19937 random(&input - inputs_.all().data() + 1 + (input.batched ? 1000 * index : 0));
  if (&input == inputs_.image() && image::colourAxis(shape)) {
    const Tensor tensor(input.type, shape);
    const bool given = index < given_.size() && !given_[index].picture.empty();
    const image::Image picture =
        given ? image::readImage(given_[index].picture) : generatedPicture(index, random);
    image::letterbox(picture.view(), preprocess_, tensor);
    return tensor;
  }
  const auto size = inputs_.imageSize();
  const float zoom = 1 + 0.25F * static_cast<float>(index % 8);
  const auto sides = size ? passes::sizeFeed(input, *size, zoom) : std::nullopt;
  const float top = isFloating(input.type) ? noiseTop_ : 1;
  return sides ? *sides : noise(input.type, shape, input.namesImages ? 0.49F : top, random);
}

runtime::Tensors Samples::shaped(const graph::InputShapes& shapes) const {
  runtime::Tensors feeds;
  for (const passes::Input& input : inputs_.all()) {
    Shape shape = shapes.at(input.name);
    if (elementCount(shape) == 0) {
      feeds[input.name] = Tensor(input.type, shape);
      continue;
    }
    const int64_t count = input.batched ? std::exchange(shape[0], 1) : 1;
    std::vector<Tensor> parts;
    while (std::ssize(parts) < count) parts.push_back(generated(input, shape, parts.size()));
    feeds[input.name] = Tensor::stack(parts);
  }
  return feeds;
}

runtime::Tensors Samples::batch(std::span<const size_t> indices) const {
  std::vector<runtime::Tensors> images;
  for (const size_t index : indices) images.push_back(sample(index));
  return passes::joinFeeds(images, inputs_);
}

}  // namespace graft::verify
