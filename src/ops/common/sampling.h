// Reading a map between its pixels. A sample is a few taps: pixels, each with a weight.
#pragma once

#include "ops/common/maths.h"

namespace graft::ops {

/// The index of a tap that lies off the map and counts as 0.
inline constexpr int32_t kOutside = -1;

/// The two taps of linear interpolation along one axis. The weights are finite for any position.
struct Linear {
  int32_t low, high;
  float lowWeight, highWeight;
};

GRAFT_HOST_DEVICE inline int32_t ifInside(int32_t index, int32_t size) {
  return static_cast<uint32_t>(index) < static_cast<uint32_t>(size) ? index : kOutside;
}

/// The map is surrounded by zeros.
GRAFT_HOST_DEVICE inline Linear zeroBorder(float position, int32_t size) {
  const float near = confine(position, -2, static_cast<float>(size));
  const float floor = floorf(near);
  const auto low = static_cast<int32_t>(floor);
  return {ifInside(low, size), ifInside(low + 1, size), 1 - (near - floor), near - floor};
}

/// RoIAlign's rule: up to a pixel off the map takes the edge, and anything further is 0.
GRAFT_HOST_DEVICE inline Linear edgeBorder(float position, int32_t size) {
  const int32_t away =
      (position >= -1 ? 0 : kOutside) | (position <= static_cast<float>(size) ? 0 : kOutside);
  const float near = confine(position, 0, static_cast<float>(size - 1));
  const auto low = static_cast<int32_t>(near);
  const float fraction = near - static_cast<float>(low);
  return {low | away, smaller(low + 1, size - 1) | away, 1 - fraction, fraction};
}

GRAFT_HOST_DEVICE inline int32_t pixelAt(int32_t row, int32_t column, int32_t width,
                                         int32_t step = 1, int32_t base = 0) {
  return (row | column) < 0 ? kOutside : (row * width + column) * step + base;
}

/// Calls visit(corner, pixel, weight) for the four taps of a bilinear sample. Pixel p of the map
/// has the index p * step + base.
template <class Visit>
GRAFT_HOST_DEVICE inline void forEachCorner(Linear y, Linear x, int32_t width, float factor,
                                            const Visit& visit, int32_t step = 1,
                                            int32_t base = 0) {
  const float top = y.lowWeight * factor;
  const float bottom = y.highWeight * factor;
  visit(0, pixelAt(y.low, x.low, width, step, base), top * x.lowWeight);
  visit(1, pixelAt(y.low, x.high, width, step, base), top * x.highWeight);
  visit(2, pixelAt(y.high, x.low, width, step, base), bottom * x.lowWeight);
  visit(3, pixelAt(y.high, x.high, width, step, base), bottom * x.highWeight);
}

/// How the taps of a point become its value.
enum class Reduction : uint8_t {
  kSum,
  kLargestSample,  ///< of the sums of four taps
  kLargestTap,
};

/// Arrays of taps. Those of one sample lie `stride` apart.
struct Taps {
  int32_t* pixel;
  float* weight;
  int64_t stride;

  /// Those from tap number `tap` on.
  GRAFT_HOST_DEVICE Taps from(int64_t tap) const {
    return {pixel + tap * stride, weight + tap * stride, stride};
  }

  GRAFT_HOST_DEVICE void set(int64_t at, int32_t index, float factor) const {
    pixel[at] = index;
    weight[at] = factor;
  }

  /// Writes the four taps of forEachCorner().
  GRAFT_HOST_DEVICE void setBilinear(int64_t at, Linear y, Linear x, int32_t width, float factor,
                                     int32_t step = 1, int32_t base = 0) const {
    const auto write = [&](int corner, int32_t index, float share) {
      set(at + corner * stride, index, share);
    };
    forEachCorner(y, x, width, factor, write, step, base);
  }
};

/// The weight of tap 0 to 3 in cubic convolution with a = -0.75. Tap 1 is the pixel at or before
/// the position, which lies `fraction` past it.
GRAFT_HOST_DEVICE inline float cubicWeight(int tap, float fraction) {
  constexpr float kA = -0.75F;
  const float d = fabsf(static_cast<float>(tap - 1) - fraction);
  const float inner = ((kA + 2) * d - (kA + 3)) * d * d + 1;
  const float outer = ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
  return tap == 1 || tap == 2 ? inner : outer;
}

}  // namespace graft::ops
