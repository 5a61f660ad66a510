// The matrix product under every dense layer. The rows of its left side are given by pointers, so a
// convolution copies no patches, and either side may be a slice of a wider tensor.
#pragma once

#include <cstdint>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/fetchers.h"
#include "engine/cpu/kernels/memory.h"

namespace graft::engine::cpu {

/// With bfloat16, each float of either side holds two numbers of the sum. The sums are float32.
enum class Arithmetic : uint8_t { kFloat, kBf16, kBf16Emulated };

/// The product takes this many rows at a time.
inline constexpr int64_t kTileRows = 6;

/// The floats of a vector, and the columns of a panel, on the current SIMD target.
int64_t vectorFloats();
int64_t panelColumns();

/// Into how many blocks a left side is cut, so that a block's inputs and outputs stay in the cache
/// while the right side goes by.
inline int64_t blocksFor(int64_t rows, int64_t inputs, int64_t outputs) {
  return ceilDiv(rows, std::clamp<int64_t>(cacheFloats() / 2 / (inputs + outputs), 54, 240));
}

/// The first row of block `index`, and the number of its rows.
inline std::pair<int64_t, int64_t> rowsOfBlock(int64_t rows, int64_t blocks, int64_t index) {
  const int64_t first = firstOfPart(rows, blocks, index);
  return {first, firstOfPart(rows, blocks, index + 1) - first};
}

/// A right side: panels of columns, each row after row. The last is padded to whole vectors.
struct Panels {
  float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;

  int64_t size() const { return depth * roundUp(columns, vectorFloats()); }
  /// `first` begins a panel.
  Panels part(int64_t first, int64_t count) const {
    return {data + first * depth, depth, std::min(count, columns - first)};
  }

  /// Takes the matrix whose entries are from[row * rowStride + column * columnStride].
  void pack(const float* from, int64_t rowStride, int64_t columnStride) const;
};

/// An address that a product moves on by `step` bytes for each row of a panel, and asks for. That
/// is even enough to hide the time of main memory. It may point anywhere.
struct Lookahead {
  uintptr_t address = 0;
  uintptr_t step = 0;
  /// Between the places, if it asks at several.
  uintptr_t gap = 0;

  GRAFT_ALWAYS_INLINE void fetch(uintptr_t places = 1, uintptr_t steps = 1) {
    for (uintptr_t place = 0; place < places; ++place) fetchAt(address + place * gap);
    address += steps * step;
  }
};

struct Product {
  /// Piece s of row r is the `length` floats at left[s * rows + r] + shift.
  const float* const* left;
  int64_t rows;
  int64_t length;
  int64_t pieces = 1;
  int64_t shift = 0;
  /// Zeros. A piece is left out where all rows of a tile point here. May be null.
  const float* padding = nullptr;
  Panels right;
  /// The panels that come next, to be fetched meanwhile; may be null.
  const float* ahead = nullptr;
  /// Every other tile follows this instead; may be null.
  Lookahead* later = nullptr;
  /// Padded to whole vectors; may be null.
  const float* bias = nullptr;
  /// It may be absent, or be `out`.
  Rows added;
  Quick quick;
  Rows out;
  Arithmetic arithmetic = Arithmetic::kFloat;
  /// They take a step for each tile; may be null.
  Fetchers* fetchers = nullptr;
};

/// out = left * right + bias + added, within the bounds.
void multiply(const Product& product);

/// Rounds each row's floats to bfloat16, two to a float. Zeros fill each row up to `width` floats,
/// or else up to a whole one.
void narrow(Rows from, Rows to, int64_t rows, int64_t length, int64_t width = 0);

}  // namespace graft::engine::cpu
