// GEMMs of two activations, one for each index of the leading axes.
#pragma once

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/packed_weights.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// epilogue(scale * A * B)
struct MatMul {
  const GemmConfig* config = &gemmConfig();
  float scale = 1;
  /// It has no residual.
  Epilogue epilogue;

  FusedActivation fused() const {
    using Kind = FusedActivation::Kind;
    return {.kind = scale == 1 ? Kind::kNone : Kind::kScale, .scale = scale};
  }
};

/// Some rows of one matrix of a batch.
struct RowBlock {
  int64_t matrix, first, count;
  /// Whether the task has had another matrix before, or none.
  bool startsMatrix;

  /// Of its first row, in a tensor [..., rows, columns].
  int64_t offsetIn(const Tensor& tensor) const;
  ops::Operand rowsOf(const Tensor& tensor) const {
    return {tensor.at(offsetIn(tensor)), tensor.type, tensor.strides[-2], tensor.strides[-1]};
  }
  ops::Operand matrixOf(const Tensor& tensor) const { return RowBlock{matrix}.rowsOf(tensor); }
  /// The rows as the A of a GEMM, for which they may be rounded into the slot kRounded.
  ops::Operand asA(const Tensor& tensor, const GemmConfig& config) const;
  /// Applies the epilogue to the rows' sums, which it may overwrite, and stores them.
  void store(const Epilogue& epilogue, Rows sums, const Tensor& out) const;
};

/// Calls body(block) for `blocks` of each matrix of `a`. A row takes about `terms` multiply-adds.
template <class Body>
void forRowBlocks(const Tensor& a, int64_t blocks, int64_t terms, const Threads& threads,
                  const Body& body) {
  const int64_t rows = a.dims[-2];
  const int64_t matrices = a.dims.count() / (rows * a.dims[-1]);
  threads.split(matrices * blocks, rows / blocks * terms / 16, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const auto [first, count] = rowsOfBlock(rows, blocks, item % blocks);
      body(RowBlock{item / blocks, first, count, item == begin || item % blocks == 0});
    }
  });
}

/// [..., M, K] times [..., K, N], with equal leading sizes. The last axes of `a` and `out` are
/// dense. The output may be bfloat16; with a bfloat16 GEMM, so may the inputs.
void batchedMatMul(const MatMul& matMul, const Tensor& out, const Tensor& a, const Tensor& b,
                   const Threads& threads);

}  // namespace graft::engine::cpu
