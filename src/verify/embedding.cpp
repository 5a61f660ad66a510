#include "verify/embedding.h"

#include <cmath>

#include "detect/rows.h"
#include "image/codecs.h"
#include "image/folders.h"
#include "image/letterbox.h"
#include "passes/execution.h"
#include "passes/feeds.h"

namespace graft::verify {
namespace {

std::vector<image::Image> picturesToEmbed(std::span<const passes::SampleFile> samples) {
  constexpr size_t kMaxPictures = 8;
  std::vector<image::Image> pictures;
  for (const auto& [width, height] : {std::pair(731, 402), {211, 397}, {1280, 719}, {1024, 512}}) {
    image::Image& waves = pictures.emplace_back(width, height);
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < 3 * width; ++x) {
        const int column = x / 3;
        waves.pixel(0, y)[x] =
            static_cast<uint8_t>(128 + 100 * std::sin(column / 7.0 + x % 3) * std::cos(y / 9.0));
      }
    }
  }
  for (const auto& [path, arrays] : samples) {
    if (!arrays.empty()) continue;
    for (const std::string& name : std::filesystem::is_directory(path)
                                       ? image::picturesBelow(path)
                                       : std::vector<std::string>(1)) {
      if (pictures.size() == kMaxPictures) break;
      pictures.push_back(image::readImage(name.empty() ? path : path / name));
    }
  }
  return pictures;
}

// Graft rounds to whole pixel values, and Pillow does so between its two passes too. The cubic
// filters also clip there, which shows at single pixels on sharp edges.
void requireSameInput(const Tensor& actual, const Tensor& expected, const image::Preprocess& how) {
  const Tensor ours = actual.cast(ElementType::kFloat);
  const Tensor theirs = expected.cast(ElementType::kFloat);
  const float level =
      expected.type() == ElementType::kUint8 ? 1 : 1 / std::ranges::min(how.deviation);
  int64_t far = 0;
  for (int64_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    far += std::abs(ours.values<float>()[i] - theirs.values<float>()[i]) <= 1.5F * level ? 0 : 1;
  }
  if (ours.shape() == theirs.shape() && far <= theirs.size() / 1000) return;
  throw checkFailed("the embedded pre-processing does not give the network the right picture")
      .found(fmt::format("{}, with {} values more than a level off", describe(ours.shape()), far))
      .expected(describe(theirs.shape()));
}

// The graph finds the size exactly, in integers. The original pipelines, which Graft follows, do it
// in floating point, and now and then end a pixel beside it.
bool isRoundedOtherwise(const Tensor& resized, const image::Layout& layout) {
  const auto sides = resized.values<int64_t>();
  return std::max(std::abs(sides[0] - layout.y.resize.size),
                  std::abs(sides[1] - layout.x.resize.size)) == 1;
}

std::vector<float> numbersInPicture(detect::Row row, const detect::Head& head,
                                    const image::Placement& at, image::Size picture) {
  const std::array offset = {static_cast<float>(at.left), static_cast<float>(at.top)};
  const std::array scale = {at.scaleX, at.scaleY};
  const std::array limit = {static_cast<float>(picture.width), static_cast<float>(picture.height)};
  for (size_t i = 0; i < 4 && head.extras.task != Task::kClassify; ++i) {
    const bool isLength = head.isRotated() && i >= 2;
    row.box[i] = (row.box[i] - (isLength ? 0 : offset[i % 2])) / scale[i % 2];
    if (!head.isRotated()) row.box[i] = std::clamp(row.box[i], 0.0F, limit[i % 2]);
  }
  for (size_t i = 0; head.extras.perKeypoint > 0 && i < row.extras.size(); ++i) {
    const size_t axis = i % head.extras.perKeypoint;
    if (axis < 2) row.extras[i] = (row.extras[i] - offset[axis]) / scale[axis];
  }
  row.extras.insert(row.extras.end(), row.box.begin(), row.box.end());
  row.extras.insert(row.extras.end(), {row.score, static_cast<float>(row.label)});
  return row.extras;
}

void requireMovedRows(const detect::Rows& actual, const detect::Rows& expected,
                      const detect::Head& head, const image::Placement& at, image::Size picture) {
  const auto isNear = [](float a, float b) {
    return std::abs(a - b) <= 0.02F + 2e-3F * std::abs(b);
  };
  bool same = actual.size() == expected.size();
  for (size_t i = 0; same && i < actual.size(); ++i) {
    same = std::ranges::equal(
        numbersInPicture(actual[i], head, {0, 0, 0, 0, 1, 1}, {INT32_MAX, INT32_MAX}),
        numbersInPicture(expected[i], head, at, picture), isNear);
  }
  if (same) return;
  throw checkFailed("with the pre-processing inside, the results are not in the picture's pixels")
      .found(fmt::format("{} rows that differ for a picture of {}x{}", actual.size(), picture.width,
                         picture.height));
}

}  // namespace

void checkEmbedding(const Embedding& embedding, const graph::Model& embedded,
                    std::span<const passes::SampleFile> samples,
                    const runtime::SessionOptions& options) {
  const auto& [original, inputs, head, stored, networkInput, resizedSize] = embedding;
  image::Preprocess preprocess = stored;
  // A Resize to a size takes its factor from that size.
  if (stored.sizeRounding == image::Rounding::kKeepFactor) {
    preprocess.sizeRounding = image::Rounding::kNearest;
  }
  // Unoptimised, both compute the same numbers from the same input.
  const runtime::SessionOptions plain = {.ort = options.ort, .optimise = false};
  const runtime::Session before = passes::openSession(original.toProto(), plain);
  const runtime::Session after =
      passes::openSession(embedded.toProto(), plain, {networkInput, resizedSize});
  const std::vector<std::string> outputs = graph::namesOf(original.graph().outputs());
  std::vector<std::string> fetched = outputs;
  fetched.insert(fetched.end(), {networkInput, resizedSize});
  bool hasCompared = false;
  const passes::Input& input = *inputs.image();
  for (const image::Image& picture : picturesToEmbed(samples)) {
    const Tensor bytes(ElementType::kUint8, {1, picture.height(), picture.width(), 3});
    std::copy_n(picture.view().pixels, bytes.size(), bytes.values<uint8_t>().begin());
    const runtime::Tensors actual =
        after.run({{input.name, Tensor::stack(std::vector(inputs.batch(), bytes))}}, fetched);
    if (isRoundedOtherwise(actual.at(resizedSize),
                           image::layOut({picture.height(), picture.width()}, preprocess,
                                         inputs.imageSize().value()))) {
      continue;
    }
    hasCompared = true;
    const Tensor prepared(input.type, input.shapeFor(1));
    const image::Placement at = image::letterbox(picture.view(), preprocess, prepared);
    requireSameInput(actual.at(networkInput).rows(0, 1), prepared, preprocess);
    if (!head || head->extras.task == Task::kSemantic) continue;
    runtime::Tensors feeds = {{input.name, actual.at(networkInput)}};
    for (const passes::Input& other : inputs.all()) {
      if (&other == &input) continue;
      feeds[other.name] = passes::cycled(
          passes::sizeFeed(other, inputs.imageSize().value()).value(), other, inputs.batch());
    }
    requireMovedRows(detect::readRows(actual, *head, inputs.batch())[0],
                     detect::readRows(before.run(feeds, outputs), *head, inputs.batch())[0], *head,
                     at, {picture.height(), picture.width()});
  }
  if (!hasCompared) throw checkFailed("the embedded pre-processing resizes to the wrong size");
}

}  // namespace graft::verify
