#include "ops/roi/bins.h"

#include <array>

#include "ops/common/layout.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/roi/bins.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::roi::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Sums kRows rows of the map into one row of bins. kColumns is 0 for any number of taps.
template <int64_t kPitch, int kRows, int kColumns>
HWY_INLINE void sumRow(const float* block, const AxisTap* rowTaps, const AxisTap* taps,
                       const Bins columns, bool add, float* out) {
  const hn::CappedTag<float, kPitch> d;
  using Vector = hn::Vec<decltype(d)>;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  constexpr int kVectors = kPitch / kLanes;
  std::array<const float*, kRows> rows;
  std::array<Vector, kRows> weights;
  for (int r = 0; r < kRows; ++r) {
    rows[r] = block + rowTaps[r].offset * kPitch;
    weights[r] = hn::Set(d, rowTaps[r].weight);
  }
  const int32_t count = kColumns > 0 ? kColumns : columns.count;
  for (int32_t bin = columns.first; bin < columns.end; ++bin) {
    std::array<Vector, kVectors> sums;
    float* to = out + bin * kPitch;
    for (int v = 0; v < kVectors; ++v) sums[v] = add ? hn::LoadU(d, to + v * kLanes) : hn::Zero(d);
    HWY_UNROLL(4)
    for (int32_t k = 0; k < count; ++k, ++taps) {
      const auto weight = hn::Set(d, taps->weight);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = taps->offset * kPitch + v * kLanes;
        auto column = hn::Mul(weights[0], hn::LoadU(d, rows[0] + at));
        HWY_UNROLL(4)
        for (int r = 1; r < kRows; ++r) {
          column = hn::MulAdd(weights[r], hn::LoadU(d, rows[r] + at), column);
        }
        sums[v] = hn::MulAdd(weight, column, sums[v]);
      }
    }
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, to + v * kLanes);
  }
}

template <int64_t kPitch, int kColumns>
void sumGrid(const float* block, const AxisTap* taps, const BinGrid grid, int64_t width,
             float* out) {
  const AxisTap* rows = taps + grid.rows.start;
  const AxisTap* columns = taps + grid.columns.start;
  for (int32_t bin = grid.rows.first; bin < grid.rows.end; ++bin, rows += grid.rows.count) {
    float* to = out + bin * width * kPitch;
    for (int32_t k = 0; k < grid.rows.count; k += 4) {
      const int32_t left = grid.rows.count - k;
      if (left >= 4) {
        sumRow<kPitch, 4, kColumns>(block, rows + k, columns, grid.columns, k > 0, to);
      } else if (left == 3) {
        sumRow<kPitch, 3, kColumns>(block, rows + k, columns, grid.columns, k > 0, to);
      } else if (left == 2) {
        sumRow<kPitch, 2, kColumns>(block, rows + k, columns, grid.columns, k > 0, to);
      } else {
        sumRow<kPitch, 1, kColumns>(block, rows + k, columns, grid.columns, k > 0, to);
      }
    }
  }
}

void sumAny(const float* block, int64_t pitch, const AxisTap* taps, const BinGrid& grid,
            int64_t width, float* out) {
  if (pitch == 1 && grid.columns.count == 4) return sumGrid<1, 4>(block, taps, grid, width, out);
  if (pitch == 1) return sumGrid<1, 0>(block, taps, grid, width, out);
  if (pitch == 4) return sumGrid<4, 0>(block, taps, grid, width, out);
  if (pitch == 8) return sumGrid<8, 0>(block, taps, grid, width, out);
  if (grid.columns.count == 3) return sumGrid<kBlock, 3>(block, taps, grid, width, out);
  if (grid.columns.count == 4) return sumGrid<kBlock, 4>(block, taps, grid, width, out);
  sumGrid<kBlock, 0>(block, taps, grid, width, out);
}

}  // namespace
}  // namespace graft::ops::roi::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::roi {

void sumBins(const float* block, int64_t pitch, const AxisTap* taps, const BinGrid& grid,
             int64_t width, float* out) {
  GRAFT_SIMD_DISPATCH(sumAny)(block, pitch, taps, grid, width, out);
}

}  // namespace graft::ops::roi
#endif
