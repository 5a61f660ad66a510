// The kernel of deformable convolution. A tile of output pixels is sampled, channels last, a few
// taps at a time, and multiplied while it is in the cache. There is no whole im2col matrix.
#pragma once

#include "ops/deform/filters.h"
#include "ops/deform/geometry.h"

namespace graft::ops::deform {

struct Convolution {
  const Geometry& geometry;
  const Filters& filters;
  op::Tensor<const float> x;
  const float* offsets;
  /// These two may be null.
  const float* mask;
  const float* bias;
  op::Tensor<float> y;
};

void convolve(const op::Call& call, const Convolution& job);

}  // namespace graft::ops::deform
