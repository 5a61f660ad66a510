#include "ocr/line_detector.h"

#include <cmath>

#include "ocr/regions.h"

namespace graft::ocr {
namespace {

// The network halves a picture five times.
constexpr int64_t kStride = 32;
constexpr int64_t kSideBucket = 256;

int64_t scaledSide(int64_t side, double scale) {
  return kStride * std::clamp<int64_t>(std::llround(static_cast<double>(side) * scale / kStride), 1,
                                       image::kLargestSide / kStride);
}

}  // namespace

image::Size searchSize(image::Size picture, int64_t maxSide) {
  constexpr double kMaxEnlargement = 3;
  const auto [shorter, longer] = std::minmax<double>(
      {static_cast<double>(picture.height), static_cast<double>(picture.width)});
  const auto limit = static_cast<double>(maxSide);
  // A narrow picture may exceed the limit, but gets no more pixels than a page of 4:3 would.
  const double forNarrow =
      std::min({std::min<double>(passes::kTextPageSide, limit) / shorter, kMaxEnlargement,
                limit * std::sqrt(0.75 / (shorter * longer)),
                std::max(limit / longer, std::min(passes::kTextPageSide, maxSide / 2) / shorter)});
  const double scale = std::max(std::min(1.0, limit / longer), forNarrow);
  return {scaledSide(picture.height, scale), scaledSide(picture.width, scale)};
}

LineDetector::LineDetector(load::LoadedModel& loaded, const Compile& compile, int maxSide)
    : network_(loaded, passes::textPreprocess(passes::TextRole::kDetector)),
      rules_(loaded.settings.textBoxes.value_or(passes::TextBoxRules{})),
      maxSide_(maxSide) {
  constexpr int64_t kSmall = 2 * kStride;
  const auto [batch, height, width] = network_.sizeOf(network_.input({1, kSmall, kSmall}));
  const Tensor map = network_.probe(loaded, {height, width});
  if (map.shape() != Shape{batch, 1, height, width}) {
    throw badInput("it is no text detector")
        .found(fmt::format("the output {} for a picture of {}x{}", describe(map.shape()), height,
                           width))
        .expected("one probability for each pixel")
        .hint("--det takes the model that finds the lines, and --rec the one that reads them");
  }
  if (std::ranges::any_of(map.values<float>(), [](float p) { return p < 0 || p > 1; })) {
    throw badInput("the text detector's output is no probability")
        .hint("export it with its last Sigmoid");
  }
  const int64_t largest = bucketOf(maxSide_ * 3 / 2, kSideBucket);
  const int64_t usual = network_.limits().wantsFewShapes ? 4 * kSideBucket : 3 * kStride;
  network_.compile(loaded, compile,
                   {{{1, usual, usual}, {1, kSideBucket, kSideBucket}, {1, largest, largest}}});
  network_.open(loaded.model.release(), loaded.session);
}

std::vector<RotatedBox> LineDetector::find(ImageView picture, Cores cores) const {
  const InputLimits& limits = network_.limits();
  image::Size size = searchSize({picture.height, picture.width}, maxSide_);
  if (size.height > limits.height.max || size.width > limits.width.max) {
    const double scale =
        std::min(static_cast<double>(limits.height.max) / static_cast<double>(size.height),
                 static_cast<double>(limits.width.max) / static_cast<double>(size.width));
    size = {std::min(scaledSide(size.height, scale), limits.height.max),
            std::min(scaledSide(size.width, scale), limits.width.max)};
  }
  const int64_t unit = limits.wantsFewShapes ? kSideBucket : 0;
  const auto padded = [&](int64_t side) { return unit == 0 ? side : bucketOf(side, unit); };
  const Tensor batch = network_.input({1, padded(size.height), padded(size.width)});
  network_.place(picture, size, batch, 0);
  return search(batch, size, {picture.height, picture.width}, cores);
}

std::vector<RotatedBox> LineDetector::find(const Tensor& batch, Cores cores) const {
  const auto [count, height, width] = network_.sizeOf(batch);
  return search(batch, {height, width}, {height, width}, cores);
}

std::vector<RotatedBox> LineDetector::search(const Tensor& batch, image::Size filled,
                                             image::Size picture, Cores cores) const {
  const auto [count, height, width] = network_.sizeOf(batch);
  const Tensor map = network_.run(batch, cores)[0].cast(ElementType::kFloat);
  if (map.shape() != Shape{count, 1, height, width}) {
    throw badInput("the text detector gives {} for a picture of {}x{}", describe(map.shape()),
                   height, width);
  }
  return findRegions({map.values<float>().data(), static_cast<int>(filled.width),
                      static_cast<int>(filled.height), static_cast<size_t>(width)},
                     rules_, picture);
}

}  // namespace graft::ocr
