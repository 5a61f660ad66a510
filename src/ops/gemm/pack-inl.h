// Packs B, and rounds to bfloat16. It is included again for each SIMD target.
#if defined(GRAFT_OPS_GEMM_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_OPS_GEMM_PACK_INL_H
#undef GRAFT_OPS_GEMM_PACK_INL_H
#else
#define GRAFT_OPS_GEMM_PACK_INL_H
#endif

#include <cstring>

#include "ops/common/layout.h"
#include "ops/gemm/vector-inl.h"
#include "support/simd.h"

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {

// One panel of 32-bit elements, each of which may be a pair of bfloat16.
inline void packPanel(const float* from, int64_t rowStride, int64_t columnStride, int64_t rows,
                      int64_t columns, float* to) {
  const int64_t width = roundUp(columns, kLanes);
  if (rowStride == 1) return interleave({from, columns, columnStride}, rows, to, width, width);
  for (int64_t row = 0; row < rows; ++row, from += rowStride, to += width) {
    if (columnStride == 1) {
      forVectors(columns, [&](int64_t i, auto lanes)
                              HWY_ATTR { FullVector::store(lanes.load(from + i), to + i); });
    } else {
      for (int64_t i = 0; i < width; ++i) to[i] = i < columns ? from[i * columnStride] : 0;
    }
  }
}

inline void packF32(const PackedB& to, const Operand& from, int64_t k) {
  for (int64_t first = 0; first < to.n; first += kNR) {
    const PackedB panel = to.part(first, kNR);
    packPanel(static_cast<const float*>(from.from(0, first).data), from.rowStride,
              from.columnStride, k, panel.n, panel.floats());
  }
}

template <bool kNative>
void roundRows(const float* from, int64_t stride, Matrix<BFloat16> to, int64_t rows,
               int64_t length) {
  for (int64_t row = 0; row < rows; ++row, from += stride) {
    storeBf16<kNative>(to.from(row, 0).data, length,
                       [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(from + i); });
  }
}

inline void rowsToBf16(const Operand& from, Matrix<BFloat16> to, int64_t rows, int64_t length,
                       int64_t width) {
  for (int64_t row = 0; row < rows && width > length; ++row) {
    std::fill_n(to.from(row, length).data, width - length, BFloat16(0));
  }
  if (from.rowStride == length && to.stride == length) length *= std::exchange(rows, 1);
  if (from.type == ElementType::kFloat) {
    const auto round = simd::hasBf16() ? roundRows<true> : roundRows<false>;
    return round(static_cast<const float*>(from.data), from.rowStride, to, rows, length);
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to.from(row, 0).data, from.from(row, 0).data, length * sizeof(BFloat16));
  }
}

// Dense columns are pairs already once they are rounded. They go in runs that L1 holds.
inline void packBf16Columns(const PackedB& panel, const Operand& from, int64_t k) {
  constexpr int64_t kRun = 64;  // pairs
  alignas(kLineBytes) std::array<float, kNR * kRun> pairs;
  for (int64_t first = 0; first < k; first += 2 * kRun) {
    const int64_t length = std::min(2 * kRun, k - first);
    rowsToBf16({from.from(first, 0).data, from.type, from.columnStride},
               {reinterpret_cast<BFloat16*>(pairs.data()), 2 * kRun}, panel.n, length,
               roundUp(length, 2));
    packPanel(pairs.data(), 1, kRun, ceilDiv(length, 2), panel.n,
              panel.floats() + first / 2 * roundUp(panel.n, kLanes));
  }
}

// Dense rows are interleaved in twos.
inline void packBf16Rows(const PackedB& panel, const Operand& from, int64_t k) {
  constexpr int64_t kRun = 32;  // rows
  const hn::Rebind<uint16_t, decltype(kFloats)> halves;
  const hn::RebindToUnsigned<decltype(kFloats)> pairs;
  const int64_t width = roundUp(panel.n, kLanes);
  alignas(kLineBytes) std::array<uint16_t, kRun * kNR> rows;
  float* to = panel.floats();
  for (int64_t first = 0; first < k; first += kRun) {
    const int64_t count = std::min(kRun, k - first);
    rowsToBf16(from.from(first, 0), {reinterpret_cast<BFloat16*>(rows.data()), kNR}, count, panel.n,
               width);
    if (count % 2 == 1) std::fill_n(&rows[count * kNR], kNR, 0);
    for (int64_t row = 0; row < count; row += 2) {
      for (int64_t i = row * kNR; i < row * kNR + width; i += kLanes, to += kLanes) {
        const auto low = hn::PromoteTo(pairs, hn::LoadU(halves, &rows[i]));
        const auto high = hn::PromoteTo(pairs, hn::LoadU(halves, &rows[i + kNR]));
        FullVector::store(hn::BitCast(kFloats, hn::Or(low, hn::ShiftLeft<16>(high))), to);
      }
    }
  }
}

inline void packBf16Elements(const PackedB& panel, const Operand& from, int64_t k) {
  const int64_t width = roundUp(panel.n, kLanes);
  auto* to = static_cast<BFloat16*>(panel.data);
  std::fill_n(to, panel.k * width, BFloat16(0));
  for (int64_t row = 0; row < k; ++row) {
    for (int64_t i = 0; i < panel.n; ++i) {
      const void* element = from.from(row, i).data;
      to[(row / 2 * width + i) * 2 + row % 2] = from.type == ElementType::kFloat
                                                    ? BFloat16(*static_cast<const float*>(element))
                                                    : *static_cast<const BFloat16*>(element);
    }
  }
}

inline void packBf16(const PackedB& to, const Operand& from, int64_t k) {
  auto pack = from.columnStride == 1 ? packBf16Rows : packBf16Elements;
  if (from.rowStride == 1) pack = packBf16Columns;
  for (int64_t first = 0; first < to.n; first += kNR) {
    pack(to.part(first, kNR), from.from(0, first), k);
  }
}

}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
