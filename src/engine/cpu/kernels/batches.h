// Products of two tensors, of which neither is a layer's weights.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// It gets the tensors of its step.
using Kernel = std::function<void(std::span<const Tensor>, const Threads&)>;

/// [..., M, K] times [..., K, N], with equal leading sizes. K is dense in `a`.
void multiplyBatches(const Tensor& a, const Tensor& b, const Destination& out,
                     const Threads& threads);

/// Two such products, of which the second takes the scores that the first gives. Between them stand
/// kernels that work row by row, such as a mask's sum and a softmax.
struct Attention {
  /// Stands for the scores among a kernel's tensors.
  static constexpr size_t kScores = SIZE_MAX;

  struct Between {
    Kernel kernel;
    /// Places among the tensors of attend(), which have the scores' last two sizes.
    std::vector<size_t> tensors;
  };

  Epilogue first;
  std::vector<Between> between;
  Epilogue second;
};

/// The tensors are the output as a matrix, the queries, the transposed keys, the values, and those
/// of the kernels between. Only a few rows of scores exist at a time, and each number is the one
/// that the steps alone would give.
void attend(const Attention& attention, std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
