// Deformable convolution's work for a GPU.
#pragma once

#include "ops/deform/geometry.h"
#include "ops/gpu/queue.h"

namespace graft::ops::deform {

struct ConvolveJob {
  Geometry geometry;
  /// The mask and the bias may be absent.
  gpu::Array x, weights, offsets, mask, bias, y;
  int64_t batch, channels, outputs;
  /// Height and width.
  std::array<int64_t, 2> inSize, kernelSize, outSize;
};

}  // namespace graft::ops::deform
