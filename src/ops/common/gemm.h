// The matrix product of the ops. Its right side is packed once and used many times.
#pragma once

#include <cstdint>

#include "ops/common/maths.h"

namespace graft::ops {

/// A product takes this many rows of the left side at a time.
inline constexpr int64_t kTileRows = 6;
/// The right side is stored in panels of this many columns, each row after row.
inline constexpr int64_t kPanel = 16;

inline int64_t packedSize(int64_t depth, int64_t columns) {
  return depth * roundUp(columns, kPanel);
}

/// Fills packedSize() floats with the matrix whose entries are `at(k, column)`.
template <class At>
void packPanels(int64_t depth, int64_t columns, const At& at, float* packed) {
  for (int64_t first = 0; first < columns; first += kPanel) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = first; column < first + kPanel; ++column) {
        *packed++ = column < columns ? at(k, column) : 0;
      }
    }
  }
}

/// Each row is `segments` pieces of `length` floats.
struct LeftSide {
  const float* data;
  int64_t rows;
  int64_t rowStride;
  int64_t length;
  int64_t segments = 1;
  int64_t segmentStride = 0;
};

/// The rows of a packed matrix from `firstRow` on.
struct RightSide {
  const float* packed;
  int64_t depth;
  int64_t columns;
  int64_t firstRow = 0;
};

/// sums += left * right. `sums` has its rows rounded up to kTileRows, and its columns to kPanel.
void addProduct(const LeftSide& left, const RightSide& right, float* sums, int64_t sumStride);

}  // namespace graft::ops
