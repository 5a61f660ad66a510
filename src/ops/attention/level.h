// One level of deformable attention: its maths.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops::attention {

/// Whether a level lies within the `rows` of the input 'value'.
GRAFT_HOST_DEVICE inline bool levelFits(int64_t height, int64_t width, int64_t start,
                                        int64_t rows) {
  return smaller(smaller(height, width), start) >= 0 && larger(height, width) <= kMaxSide &&
         start <= rows - height * width;
}

/// A location goes from 0 to 1.
GRAFT_HOST_DEVICE inline Linear tapsAt(float location, int32_t size) {
  return zeroBorder(location * static_cast<float>(size) - 0.5F, size);
}

/// From a coordinate of GridSample.
GRAFT_HOST_DEVICE inline float locationOf(float coordinate) { return (coordinate + 1) / 2; }

}  // namespace graft::ops::attention
