// The kernel of deformable convolution. A tile of output pixels is sampled, channels last, a few
// taps at a time, and multiplied while it is in the cache. There is no whole im2col matrix.
#pragma once

#include <array>
#include <vector>

#include "graft/op.h"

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

/// Weights [O,C/groups,kh,kw] in the order that the kernel reads them.
class Filters {
 public:
  Filters(const float* weights, const op::Shape& shape, int64_t groups);

  /// A group has one channel, in and out. Then the order is [taps,O].
  bool depthwise() const { return shape_[1] == 1 && shape_[0] == groups_; }
  const op::Shape& shape() const { return shape_; }
  /// Packed panels of a matrix [taps * C/groups, O/groups].
  const float* ofGroup(int64_t group) const {
    return reinterpret_cast<const float*>(lines_.data()) + group * groupSize_;
  }

 private:
  struct alignas(64) Line {
    std::array<float, 16> data;
  };

  op::Shape shape_;
  int64_t groups_;
  int64_t groupSize_;
  std::vector<Line> lines_;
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
