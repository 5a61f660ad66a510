// A loop over tensors of equal sizes, in the order in which the first one lies.
#pragma once

#include <array>
#include <span>

#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {

/// Axes that follow each other in every tensor are joined, and there are at least two.
struct Nest {
  static constexpr size_t kMostTensors = 4;
  using Pointers = std::array<float*, kMostTensors>;

  explicit Nest(std::span<const Tensor> tensors);

  /// Puts an axis last but one.
  void makeRows(int64_t axis);
  /// Where each tensor begins at place `index` of the axes before `axis`.
  Pointers at(int64_t index, int64_t axis) const;

  size_t count;
  Dims dims;
  Pointers data{};
  std::array<Dims, kMostTensors> strides;
};

}  // namespace graft::engine::cpu
