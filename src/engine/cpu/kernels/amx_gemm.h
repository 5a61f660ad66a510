// The GEMM on AMX tiles. A and B are bfloat16, and C is float32.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "engine/cpu/kernels/packed_weights.h"
#include "engine/cpu/kernels/prefetch.h"

namespace graft::engine::cpu {

/// The rows of a tile, and the columns of a tile of C.
inline constexpr int64_t kAmxRows = 16;
/// The K of one instruction.
inline constexpr int64_t kAmxK = 32;
/// The microkernel has 2x2 tiles of C.
inline constexpr int64_t kAmxMR = 2 * kAmxRows;

struct AmxGemmArgs {
  /// Segment s of row r is the `kc` elements from offsets[s] on in row r. Full tiles are read.
  Matrix<BFloat16> a;
  /// At most kAmxMR.
  int64_t m = 0;
  std::span<const int64_t> offsets;
  /// A multiple of kAmxK.
  int64_t kc = 0;
  /// The first of `strips` that follow each other. Each has kAmxRows columns.
  PackedB b;
  int64_t strips = 0;
  const float* bias = nullptr;
  /// Full tiles are written.
  Rows c;
  /// Weights to prefetch. It advances for each kAmxK of a pair of strips.
  PrefetchCursor* ahead = nullptr;
  /// It takes a step for each pair of strips.
  Prefetcher* prefetcher = nullptr;
};

/// The calling thread's tiles. It gives them back as it found them, since ORT uses them too.
class AmxTiles {
 public:
  /// Unless `emulated`, simd::hasBf16Tiles() must hold.
  explicit AmxTiles(bool emulated);
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles();

  /// C = A * B + bias
  void gemm(const AmxGemmArgs& args) const;

 private:
  bool emulated_;
  alignas(64) std::array<uint8_t, 64> former_{};
};

}  // namespace graft::engine::cpu
