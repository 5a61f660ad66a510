// What the per-element maths of all families builds on. It needs neither ORT nor the C++ library,
// so nvcc and hipcc take it too. It has no branches that keep a loop from being vectorised.
#pragma once

#include <cmath>
#include <cstdint>

#include "graft/op/device.h"

namespace graft::ops {

/// The longest side of a map: float32 holds every coordinate up to here.
inline constexpr int64_t kMaxSide = int64_t{1} << 24;

/// These two give `b` if either is NaN.
template <class T>
GRAFT_HOST_DEVICE inline T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
GRAFT_HOST_DEVICE inline T smaller(T a, T b) {
  return a < b ? a : b;
}

/// NaN becomes `low`, so the result converts to an integer safely.
GRAFT_HOST_DEVICE inline float confine(float value, float low, float high) {
  return smaller(larger(value, low), high);
}

GRAFT_HOST_DEVICE constexpr int64_t ceilDiv(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

GRAFT_HOST_DEVICE constexpr int64_t roundUp(int64_t count, int64_t step) {
  return ceilDiv(count, step) * step;
}

}  // namespace graft::ops
