// The per-element maths of the tensor family.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops::tensor {

/// One axis of a bicubic resize.
class CubicAxis {
 public:
  struct Tap {
    int32_t pixel;
    float weight;
  };

  CubicAxis(int64_t from, int64_t to, bool aligned) : from_(from), to_(to), aligned_(aligned) {
    const int64_t shrink = aligned ? 1 : 0;
    step_ = to > shrink ? static_cast<float>(from - shrink) / static_cast<float>(to - shrink) : 0;
  }

  GRAFT_HOST_DEVICE int64_t from() const { return from_; }
  GRAFT_HOST_DEVICE int64_t to() const { return to_; }

  /// Tap 0 to 3 of an output.
  GRAFT_HOST_DEVICE Tap tap(int64_t output, int number) const {
    const auto at = static_cast<float>(output);
    const float position = aligned_ ? at * step_ : (at + 0.5F) * step_ - 0.5F;
    const float floor = floorf(position);
    const int32_t pixel = static_cast<int32_t>(floor) + number - 1;
    return {larger(smaller(pixel, static_cast<int32_t>(from_ - 1)), 0),
            cubicWeight(number, position - floor)};
  }

 private:
  int64_t from_;
  int64_t to_;
  bool aligned_;
  float step_;
};

/// For running extremes. As in PyTorch, the later of equals wins, and NaN wins over any number.
GRAFT_HOST_DEVICE inline bool replaces(bool largest, float value, float best) {
  const int better = largest ? value >= best : value <= best;
  return (better | static_cast<int>(value != value)) != 0;
}

}  // namespace graft::ops::tensor
