// The engine's side of the GEMM: weights that are packed for it, and the blocking of M.
#pragma once

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/tensor.h"
#include "ops/gemm/gemm.h"

namespace graft::engine::cpu {

using ops::gemm;
using ops::GemmArgs;
using ops::GemmConfig;
using ops::gemmConfig;
using ops::kMR;
using ops::PackedB;
using ops::toBf16;

/// The lanes of a vector of float32, on the current SIMD target.
inline int64_t vectorFloats() { return gemmConfig().lanes; }

/// Packed B matrices of one shape, one after the other: one for each group of a convolution, or for
/// each point of a Winograd tile.
struct PackedWeights {
  PackedWeights() = default;
  PackedWeights(const GemmConfig& config, int64_t matrices, int64_t k, int64_t n)
      : count(matrices),
        shape(PackedB::shaped(config, k, n)),
        each(shape.bytes()),
        memory(Dims{count, each}.count()) {}

  std::span<const std::byte> all() const {
    return {memory.data(), static_cast<size_t>(memory.size())};
  }
  PackedB operator[](int64_t index) const { return shape.at(memory.data() + index * each); }

  int64_t count = 0;
  PackedB shape;
  /// The bytes of one.
  int64_t each = 0;
  AlignedBytes memory;
};

/// Into how many MC blocks M is cut, so that a block of A and of C stays in L2 while B streams by.
inline int64_t blocksFor(int64_t rows, int64_t bytesPerRow) {
  return ceilDiv(rows, std::clamp<int64_t>(cpuProfile().l2Bytes / 2 / bytesPerRow, 54, 240));
}

/// The first row of block `index`, and the number of its rows.
inline std::pair<int64_t, int64_t> rowsOfBlock(int64_t rows, int64_t blocks, int64_t index) {
  const int64_t first = firstOfPart(rows, blocks, index);
  return {first, firstOfPart(rows, blocks, index + 1) - first};
}

}  // namespace graft::engine::cpu
