// From a grid coordinate to the taps along one axis: the maths of grid sampling.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops::grid {

/// In the order of PyTorch's numbers.
enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class Padding : uint8_t { kZeros, kBorder, kReflection };

GRAFT_HOST_DEVICE constexpr int32_t tapsPerAxis(Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest) return 1;
  return interpolation == Interpolation::kLinear ? 2 : 4;
}

struct Tap {
  int32_t index;
  float weight;
};

struct Axis {
  int32_t size;
  /// -1 and 1 are the centres of the outermost pixels, not their outer edges.
  bool aligned;
  /// The nearest pixel is taken before reflection, as ONNX has it. PyTorch takes it after.
  bool roundsFirst;

  GRAFT_HOST_DEVICE float positionOf(float coordinate) const {
    const auto pixels = static_cast<float>(size);
    return ((coordinate + 1) * (aligned ? pixels - 1 : pixels) - (aligned ? 0.0F : 1.0F)) / 2;
  }

  /// A coordinate that is NaN has its taps outside.
  template <Interpolation kInterpolation, Padding kPadding>
  GRAFT_HOST_DEVICE Tap tap(int32_t number, float coordinate) const {
    const float position = positionOf(coordinate);
    const int32_t missing = coordinate == coordinate ? 0 : kOutside;
    if constexpr (kInterpolation == Interpolation::kLinear) {
      const Linear both = zeroBorder(padded<kPadding>(position), size);
      return {(number == 0 ? both.low : both.high) | missing,
              number == 0 ? both.lowWeight : both.highWeight};
    } else if constexpr (kInterpolation == Interpolation::kNearest) {
      return {indexAt(rintf(padded<kPadding>(roundsFirst ? rintf(position) : position))) | missing,
              1};
    } else {
      const float floor = floorf(position);
      return {indexAt(padded<kPadding>(floor + static_cast<float>(number - 1))) | missing,
              cubicWeight(number, confine(position - floor, 0, 1))};
    }
  }

  GRAFT_HOST_DEVICE int32_t indexAt(float whole) const {
    return ifInside(static_cast<int32_t>(confine(whole, -1, static_cast<float>(size))), size);
  }

  template <Padding kPadding>
  GRAFT_HOST_DEVICE float padded(float position) const {
    if constexpr (kPadding == Padding::kZeros) return position;
    const auto last = static_cast<float>(size - 1);
    if constexpr (kPadding == Padding::kReflection) {
      const float low = aligned ? 0 : -0.5F;
      const float span = last - 2 * low;
      const float distance = fabsf(position - low);
      const float phase = distance - floorf(distance / (2 * span)) * 2 * span;
      position = low + smaller(phase, 2 * span - phase);
    }
    return confine(position, 0, last);
  }
};

}  // namespace graft::ops::grid
