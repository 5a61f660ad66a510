#include "image/layout.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace graft::image {
namespace {

// The size of a resized picture, and the factor that gave it; that is 0 for a stretch.
struct Resized {
  Size size;
  double factor = 0;
};

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

Resized scaled(Size picture, double factor, Rounding rounding) {
  const auto side = [&](int64_t length) {
    const double exact = static_cast<double>(length) * factor;
    return std::max<int64_t>(
        1, static_cast<int64_t>(rounding == Rounding::kDown ? exact : std::nearbyint(exact)));
  };
  return {{side(picture.height), side(picture.width)}, factor};
}

Resized within(Size picture, Size box, Rounding rounding) {
  return scaled(picture,
                std::min(ratio(box.width, picture.width), ratio(box.height, picture.height)),
                rounding);
}

Resized covering(Size picture, Size box, Rounding rounding) {
  const double factor =
      std::max(ratio(box.width, picture.width), ratio(box.height, picture.height));
  if (rounding != Rounding::kDown) return scaled(picture, factor, rounding);
  // In integers, so that no side falls short of the box by a rounding error.
  return {{std::max(box.height, box.width * picture.height / picture.width),
           std::max(box.width, box.height * picture.width / picture.height)},
          factor};
}

// Rounding down follows the DETR processor of `transformers`, and the others PaddleDetection.
Resized byEdges(Size picture, const Preprocess& preprocess) {
  const auto [shorter, longer] = std::minmax(picture.height, picture.width);
  const Size square = {preprocess.shortestEdge, preprocess.shortestEdge};
  const double reach = ratio(longer, shorter) * static_cast<double>(preprocess.shortestEdge);
  const bool down = preprocess.sizeRounding == Rounding::kDown;
  const auto limit = static_cast<double>(preprocess.longestEdge);
  if (limit == 0 || (down ? reach : std::nearbyint(reach)) <= limit) {
    return covering(picture, square, preprocess.sizeRounding);
  }
  if (!down) return scaled(picture, ratio(preprocess.longestEdge, longer), preprocess.sizeRounding);
  const double exact = ratio(preprocess.longestEdge * shorter, longer);
  const int64_t low = std::max<int64_t>(1, std::llrint(exact));
  if (low == shorter) return {picture, 1};
  const auto high =
      static_cast<int64_t>(exact * static_cast<double>(longer) / static_cast<double>(shorter));
  return {picture.width < picture.height ? Size{high, low} : Size{low, high}};
}

LayoutAxis placeAxis(int64_t source, int64_t size, double factor, int64_t input,
                     const Preprocess& preprocess) {
  if (size > INT32_MAX) throw badInput("the picture is too long and narrow to be resized");
  if (factor == 0 || preprocess.sizeRounding != Rounding::kKeepFactor) factor = ratio(size, source);
  int64_t cut = std::max<int64_t>(size - input, 0);
  cut = preprocess.cropRounding == Rounding::kDown ? cut / 2 : std::llrint(ratio(cut, 2));
  const int64_t count = std::min(size, input);
  return {.resize = {static_cast<int>(source), static_cast<int>(size), 1 / factor,
                     static_cast<int>(cut), static_cast<int>(count)},
          .offset = preprocess.fit == Fit::kTopLeft ? 0 : static_cast<int>((input - count) / 2)};
}

Layout place(Size picture, const Resized& resized, Size input, const Preprocess& preprocess) {
  return {input,
          placeAxis(picture.width, resized.size.width, resized.factor, input.width, preprocess),
          placeAxis(picture.height, resized.size.height, resized.factor, input.height, preprocess)};
}

Layout cropThenResize(Size picture, const Preprocess& preprocess, Size input) {
  const double factor = preprocess.crop * std::min(ratio(picture.width, input.width),
                                                   ratio(picture.height, input.height));
  const auto side = [&](int64_t length, int64_t limit) {
    return std::clamp<int64_t>(std::lround(static_cast<double>(length) * factor), 1, limit);
  };
  const Size middle = {side(input.height, picture.height), side(input.width, picture.width)};
  Layout layout = place(middle, {input}, input, preprocess);
  layout.x.start = static_cast<int>((picture.width - middle.width) / 2);
  layout.y.start = static_cast<int>((picture.height - middle.height) / 2);
  return layout;
}

}  // namespace

Layout layOut(Size picture, const Preprocess& preprocess, Size input) {
  if (preprocess.fit == Fit::kCrop) return cropThenResize(picture, preprocess, input);
  // A fraction such as 224/232 must give 232 again, although float32 has rounded it.
  const auto uncropped = [&](int64_t side) {
    return static_cast<int64_t>(static_cast<double>(side) / preprocess.crop * (1 + 2e-7));
  };
  const Size box = {uncropped(input.height), uncropped(input.width)};
  Resized resized{box};
  if (preprocess.fit == Fit::kShortestEdge) {
    resized = covering(picture, box, preprocess.sizeRounding);
  } else if (preprocess.fit != Fit::kStretch) {
    resized = within(picture, box, preprocess.sizeRounding);
  }
  return place(picture, resized, input, preprocess);
}

Layout layOutOpen(Size picture, const Preprocess& preprocess, Size usual) {
  if (preprocess.fit == Fit::kNone) return place(picture, {picture, 1}, picture, preprocess);
  const int64_t multiple = preprocess.multiple;
  if (multiple == 0) return layOut(picture, preprocess, usual);
  const Resized resized = preprocess.shortestEdge > 0
                              ? byEdges(picture, preprocess)
                              : within(picture, usual, preprocess.sizeRounding);
  const auto padded = [&](int64_t side) { return (side + multiple - 1) / multiple * multiple; };
  const Size input = {padded(resized.size.height), padded(resized.size.width)};
  if (std::max(input.height, input.width) > kLargestSide) {
    throw badInput("the picture would be resized to {}x{}; the limit for a side is {}", input.width,
                   input.height, kLargestSide);
  }
  return place(picture, resized, input, preprocess);
}

}  // namespace graft::image
