// The kernel of deformable convolution. A tile of output pixels is sampled, channels last, a few
// taps at a time, and multiplied while it is in the cache. There is no whole im2col matrix.
#pragma once

#include <array>

#include "ops/deform/filters.h"

namespace graft::ops::deform {

/// Pairs are height and width.
struct Geometry {
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> dilation;
  std::array<int64_t, 2> padBefore;
  std::array<int64_t, 2> padAfter;
  int64_t groups;
  int64_t offsetGroups;
};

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
