#include "engine/cpu/kernels/batched_matmul.h"

namespace graft::engine::cpu {

int64_t RowBlock::offsetIn(const Tensor& tensor) const {
  int64_t offset = first * tensor.strides[-2];
  int64_t index = matrix;
  for (int64_t axis = tensor.dims.rank() - 3; axis >= 0; index /= tensor.dims[axis--]) {
    offset += index % tensor.dims[axis] * tensor.strides[axis];
  }
  return offset;
}

ops::Operand RowBlock::asA(const Tensor& tensor, const GemmConfig& config) const {
  const int64_t k = tensor.dims[-1];
  if (tensor.type == config.a && k % config.kr == 0) return rowsOf(tensor);
  const int64_t padded = roundUp(k, config.kr);
  const Matrix<BFloat16> rounded{scratch<BFloat16>(Slot::kRounded, count * padded), padded};
  toBf16(rowsOf(tensor), rounded, count, k, padded);
  return {rounded.data, kBf16, padded};
}

void RowBlock::store(const Epilogue& epilogue, Rows sums, const Tensor& out) const {
  const Tensor own{out.at(offsetIn(out)), out.type, {}, {out.strides[-2]}};
  Destination(own, {}, epilogue).store(epilogue, sums, 0, count, 0, out.dims[-1]);
}

void batchedMatMul(const MatMul& matMul, const Tensor& out, const Tensor& a, const Tensor& b,
                   const Threads& threads) {
  const PackedB shape = PackedB::shaped(*matMul.config, b.dims[-2], b.dims[-1]);
  const int64_t blocks = blocksFor(a.dims[-2], 4 * (shape.k + shape.n));
  forRowBlocks(a, blocks, shape.bytes() / 4, threads, [&](const RowBlock& block) {
    const PackedB packed = shape.at(scratch<std::byte>(Slot::kInputs, shape.bytes()));
    if (block.startsMatrix) packed.pack(block.matrixOf(b), b.dims[-2]);
    const Rows c = out.type == kBf16
                       ? Rows{scratch<float>(Slot::kOutputs, block.count * shape.n), shape.n}
                       : Rows{out.floats() + block.offsetIn(out), out.strides[-2]};
    gemm({.m = block.count, .kc = shape.k, .b = packed, .activation = matMul.fused(), .c = c},
         block.asA(a, *matMul.config));
    block.store(matMul.epilogue, c, out);
  });
}

}  // namespace graft::engine::cpu
