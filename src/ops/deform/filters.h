// Weights [O,C/groups,kh,kw] in the order that the kernel reads them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "graft/op.h"
#include "ops/gemm/gemm.h"

namespace graft::ops::deform {

inline constexpr int64_t kSlice = 64;
/// Of a slice: the depth of the first eight taps.
inline constexpr int64_t kPairedDepth = 8 * kSlice;

class Filters {
 public:
  enum class Order : uint8_t {
    /// Each group is the panels of a matrix [taps * C/groups, O/groups].
    kGroups,
    /// A group has one channel, in and out. The weights are [taps,O].
    kDepthwise,
    /// Nine taps and many channels. Each kSlice of them has eight taps for Strassen's product,
    /// which thus
    /// pairs taps of one channel, and then the panels of the ninth.
    kSlices,
  };

  Filters(const float* weights, const op::Shape& shape, int64_t groups, int64_t offsetGroups);

  Order order() const { return order_; }
  const op::Shape& shape() const { return shape_; }
  /// A group or a slice.
  const float* part(int64_t number) const {
    return reinterpret_cast<const float*>(lines_.data()) + number * partSize_;
  }
  /// The packed matrix that begins at `data`.
  PackedB matrixAt(const float* data, int64_t k, int64_t n) const {
    return {config_, const_cast<float*>(data), k, n};
  }
  /// What each output of Strassen's product is multiplied by.
  std::span<const float> scales() const { return scales_; }

 private:
  struct alignas(64) Line {
    std::array<float, 16> data;
  };

  float* allocate(int64_t parts, int64_t partSize);
  bool findScales(const float* weights);
  void packSlices(const float* weights);

  const GemmConfig* config_ = &gemmConfig();
  op::Shape shape_;
  Order order_ = Order::kGroups;
  int64_t partSize_ = 0;
  std::vector<Line> lines_;
  std::vector<float> scales_;
};

}  // namespace graft::ops::deform
