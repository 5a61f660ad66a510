// The int8 GEMM. A is packed in slots: 64 bytes of K for each row, so that a tile's rows are at a
// constant stride. B is packed in panels of a few vectors of columns, four bytes of K in each lane.
#pragma once

#include <span>

#include "engine/cpu/kernels/int8/config.h"
#include "engine/cpu/kernels/prefetch.h"

namespace graft::engine::cpu {

inline constexpr int64_t kSlotBytes = 64;
/// The steps of K in a slot.
inline constexpr int64_t kSlotSteps = kSlotBytes / 4;
/// The most rows of one call, and a multiple of each tile's MR.
inline constexpr int64_t kInt8Rows = 48;

struct Int8GemmArgs {
  /// Step k of row r is the four bytes at offsets[k] + r * kSlotBytes. Their number is a
  /// multiple of Int8Config::unroll().
  const uint8_t* a = nullptr;
  std::span<const int32_t> offsets;
  /// A and C have room for whole tiles.
  int64_t m = 0;
  const std::byte* b = nullptr;
  int64_t vectors = 0;
  /// Each column's sum starts from this.
  const int32_t* initial = nullptr;
  /// Its rows are `vectors` long.
  int32_t* c = nullptr;
  /// It advances for each step of each tile.
  PrefetchCursor* ahead = nullptr;
};

/// The rows of a whole tile.
int64_t int8TileRows(const Int8Config& config, int64_t vectors);

/// With AMX, the thread holds AmxTiles.
void int8Gemm(const Int8Config& config, const Int8GemmArgs& args);
void int8GemmOnTiles(const Int8GemmArgs& args, bool emulated);
void int8GemmOnNeon(const Int8GemmArgs& args, Int8Config::Dot dot);

/// For weights with zero points: the sum of the bytes that `masks` keep in each row of A. They have
/// a slot each, and repeat. A holds the bytes less `inputOffset`.
void sumRowsOfA(const uint8_t* a, std::span<const int32_t> slots, std::span<const uint8_t> masks,
                uint8_t inputOffset, int64_t m, int32_t* sums);
/// Adds rows[r] * columns[j] to C, whose rows have `n` elements in whole vectors.
void addOuterProduct(const int32_t* rows, const int32_t* columns, int64_t m, int64_t n, int32_t* c);

}  // namespace graft::engine::cpu
