// Grid sampling's work for a GPU.
#pragma once

#include <array>

#include "ops/gpu/queue.h"
#include "ops/grid/axis.h"

namespace graft::ops::grid {

struct SampleJob {
  Interpolation interpolation;
  Padding padding;
  /// The first `rank` of them: x, y and perhaps z.
  std::array<Axis, 3> axes;
  int rank;
  gpu::Array x, grid, y;
  int64_t batch, channels, pixels, points;
};

}  // namespace graft::ops::grid
