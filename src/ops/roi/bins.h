// The inner loop of averageUpright().
#pragma once

#include <cstddef>
#include <cstdint>

namespace graft::ops::roi {

struct AxisTap {
  /// In pixels: a column, or a row times the width.
  int32_t offset;
  float weight;
};

/// The bins of one side that touch the map. Each has `count` taps, from taps[start] on.
struct Bins {
  int32_t first = 0;
  int32_t end = 0;
  int32_t count = 0;
  size_t start = 0;
};

struct BinGrid {
  Bins rows;
  Bins columns;
};

/// Writes `pitch` floats, 1, 4, 8 or kBlock, for each bin that touches the map. A row has `width`
/// bins.
void sumBins(const float* block, int64_t pitch, const AxisTap* taps, const BinGrid& grid,
             int64_t width, float* out);

}  // namespace graft::ops::roi
