#include "image/preprocess.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace graft::image {

void requireValid(const Preprocess& preprocess) {
  constexpr float kSmallestCrop = 0.001F;
  if (!(preprocess.crop >= kSmallestCrop && preprocess.crop <= 1)) {
    throw badInput("the crop fraction is {}", preprocess.crop);
  }
  for (size_t c = 0; c < 3; ++c) {
    if (!std::isfinite(preprocess.mean[c]) || !std::isfinite(preprocess.pad[c]) ||
        !std::isnormal(preprocess.deviation[c])) {
      throw badInput("the mean, the deviation or the padding cannot be used");
    }
  }
  for (const int64_t length :
       {preprocess.multiple, preprocess.shortestEdge, preprocess.longestEdge}) {
    if (length < 0 || length > kLargestSide) {
      throw badInput("a length is {}; the limit is {}", length, kLargestSide);
    }
  }
}

std::string inWords(const PerChannel& colour) {
  return std::ranges::count(colour, colour[0]) == 3 ? fmt::format("{:g}", colour[0])
                                                    : fmt::format("{:g}", fmt::join(colour, ", "));
}

std::string inWords(const Preprocess& preprocess) {
  if (preprocess.fit == Fit::kNone) return "inside the model";
  std::string text(kFitNames.at(static_cast<size_t>(preprocess.fit)));
  if (preprocess.crop < 1) text += fmt::format(", crop {:.3g}", preprocess.crop);
  if (preprocess.shortestEdge > 0) {
    text += fmt::format(", shortest edge {}", preprocess.shortestEdge);
  }
  if (preprocess.multiple > 1) text += fmt::format(", to a multiple of {}", preprocess.multiple);
  return fmt::format("{}, {}, {}, mean {}, std {}", text,
                     kInterpolationNames.at(static_cast<size_t>(preprocess.interpolation)),
                     preprocess.bgr ? "BGR" : "RGB", inWords(preprocess.mean),
                     inWords(preprocess.deviation));
}

}  // namespace graft::image
