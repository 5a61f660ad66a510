// The tensor family's work for a GPU.
#pragma once

#include "ops/gpu/queue.h"
#include "ops/tensor/elements.h"

namespace graft::ops::tensor {

struct NormJob {
  gpu::Array x, scale, bias, y;
  int64_t planes, channels, size;
  float epsilon;
};

struct BicubicJob {
  gpu::Array x, y;
  int64_t planes;
  CubicAxis rows, columns;
};

/// From [batch, rows, size] to [batch, picks, size]. An index that is out of range gives NaN, or
/// the lowest integer.
struct GatherJob {
  gpu::Array data, indices, y;
  int64_t batch, rows, picks, size;
};

struct PriorsJob {
  gpu::Array anchors, y;
  int64_t height, width, count;
  float down, across;
};

/// Running extremes along the middle axis of [outer, length, inner]. The indices may be null.
struct ExtremesJob {
  gpu::Array x, y;
  int64_t* indices;
  int64_t outer, length, inner;
  bool largest, backwards;
};

}  // namespace graft::ops::tensor
