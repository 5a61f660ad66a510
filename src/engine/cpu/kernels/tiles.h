// The matrix product in AMX's tiles. Both sides are bfloat16, two to a float, and the sums float32.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "engine/cpu/kernels/product.h"

namespace graft::engine::cpu {

/// The rows of a tile, and the floats of each.
inline constexpr int64_t kTileSide = 16;
/// A product has at most this many rows.
inline constexpr int64_t kTwoTiles = 2 * kTileSide;

struct TileProduct {
  /// Piece s of row r is the `length` floats at offsets[s] in row r. Whole tiles are read.
  Rows left;
  int64_t rows = 0;
  std::span<const int64_t> offsets;
  /// In whole tiles.
  int64_t length = 0;
  /// Strips of kTileSide columns, one after the other. Each is packed as Panels of its own.
  float* right = nullptr;
  int64_t strips = 0;
  const float* bias = nullptr;
  /// Whole tiles are written.
  Rows out;
  /// Weights to be fetched meanwhile; `step` is for each tile of depth in a pair of strips.
  Lookahead* ahead = nullptr;
  /// They take a step for each pair of strips.
  Fetchers* fetchers = nullptr;
};

/// The calling thread's tiles. It gives them back as it found them, since ORT uses them too.
class Tiles {
 public:
  /// Unless `emulated`, simd::hasBf16Tiles() must hold.
  explicit Tiles(bool emulated);
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles();

  /// out = left * right + bias
  void multiply(const TileProduct& product) const;

 private:
  bool emulated_;
  alignas(64) std::array<uint8_t, 64> former_{};
};

}  // namespace graft::engine::cpu
