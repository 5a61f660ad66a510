#include "ops/common/gemm.h"

#include <algorithm>
#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanel>;
constexpr Floats kFloats;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
// The sums of a tile take three quarters of the registers.
constexpr int kMostVectors = HWY_REGISTERS >= 32 ? 4 : 2;

// `right` is at the tile's first column, which begins a panel if the tile is wider than one.
template <int kVectors>
HWY_INLINE void addTile(const LeftSide& left, int64_t row, const float* right, int64_t panelStride,
                        float* sums, int64_t sumStride) {
  std::array<std::array<hn::Vec<Floats>, kVectors>, kTileRows> tile;
  std::array<const float*, kTileRows> rows;
  HWY_UNROLL(6)
  for (int r = 0; r < kTileRows; ++r) {
    rows[r] = left.data + std::min(row + r, left.rows - 1) * left.rowStride;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      tile[r][v] = hn::LoadU(kFloats, sums + r * sumStride + v * kLanes);
    }
  }
  for (int64_t segment = 0; segment < left.segments; ++segment) {
    const int64_t end = segment * left.segmentStride + left.length;
    HWY_UNROLL(4)
    for (int64_t k = end - left.length; k < end; ++k, right += kPanel) {
      std::array<hn::Vec<Floats>, kVectors> columns;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int64_t column = v * kLanes;
        columns[v] = hn::LoadU(kFloats, right + column / kPanel * panelStride + column % kPanel);
      }
      HWY_UNROLL(6)
      for (int r = 0; r < kTileRows; ++r) {
        const auto factor = hn::Set(kFloats, rows[r][k]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) tile[r][v] = hn::MulAdd(factor, columns[v], tile[r][v]);
      }
    }
  }
  HWY_UNROLL(6)
  for (int r = 0; r < kTileRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(tile[r][v], kFloats, sums + r * sumStride + v * kLanes);
    }
  }
}

// The right side stays in the first cache while the left goes by.
template <int kVectors>
void addColumns(const LeftSide left, const RightSide right, int64_t column, float* sums,
                int64_t sumStride) {
  constexpr int64_t kStep = kVectors * kLanes;
  const int64_t panelStride = right.depth * kPanel;
  for (; column + kStep <= roundUp(right.columns, kLanes); column += kStep) {
    const float* panel =
        right.packed + column / kPanel * panelStride + right.firstRow * kPanel + column % kPanel;
    for (int64_t row = 0; row < left.rows; row += kTileRows) {
      addTile<kVectors>(left, row, panel, panelStride, sums + row * sumStride + column, sumStride);
    }
  }
  if constexpr (kVectors > 1) addColumns<kVectors / 2>(left, right, column, sums, sumStride);
}

void addAll(const LeftSide& left, const RightSide& right, float* sums, int64_t sumStride) {
  addColumns<kMostVectors>(left, right, 0, sums, sumStride);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void addProduct(const LeftSide& left, const RightSide& right, float* sums, int64_t sumStride) {
  GRAFT_SIMD_DISPATCH(addAll)(left, right, sums, sumStride);
}

}  // namespace graft::ops
#endif
