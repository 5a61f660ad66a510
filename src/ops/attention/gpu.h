// The attention family's work for a GPU.
#pragma once

#include <span>

#include "ops/gpu/queue.h"

namespace graft::ops::attention {

struct GpuGrid {
  /// [batch · heads, queries, points, 2], from -1 to 1
  gpu::Array coordinates;
  int64_t points;
};

/// If a level does not fit the rows, all of `y` is NaN.
struct DeformableJob {
  /// [batch, rows, heads, depth]
  gpu::Array value;
  int64_t batch, rows, heads, depth, queries, levels;
  /// Of one query and head, over all levels.
  int64_t samples;
  gpu::Array shapes, weights, y;
  /// The plugins have these two, and `y` is [batch, queries, heads, depth].
  gpu::Array starts{}, locations{};
  /// The fused op has these, and `y` is [batch, heads, depth, queries].
  std::span<const GpuGrid> grids{};
};

struct DotProductJob {
  /// The mask may be absent.
  gpu::Array q, k, v, mask, y, p;
  int64_t batch, queries, keys, depth, maskStride;
};

}  // namespace graft::ops::attention
