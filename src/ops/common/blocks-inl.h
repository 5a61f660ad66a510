// Between four vectors of planes and pixels of four channels, for one SIMD target. It is included
// again for each, after highway.h.
#if defined(GRAFT_OPS_COMMON_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_OPS_COMMON_BLOCKS_INL_H
#undef GRAFT_OPS_COMMON_BLOCKS_INL_H
#else
#define GRAFT_OPS_COMMON_BLOCKS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Transposes 4x4 floats in each 128-bit block.
template <class D, class V = hn::Vec<D>>
HWY_INLINE void transposeBlocks(D d, V& a, V& b, V& c, V& e) {
  const hn::Repartition<uint64_t, D> pairs;
  const auto ab0 = hn::BitCast(pairs, hn::InterleaveLower(d, a, b));
  const auto ab1 = hn::BitCast(pairs, hn::InterleaveUpper(d, a, b));
  const auto ce0 = hn::BitCast(pairs, hn::InterleaveLower(d, c, e));
  const auto ce1 = hn::BitCast(pairs, hn::InterleaveUpper(d, c, e));
  a = hn::BitCast(d, hn::InterleaveLower(pairs, ab0, ce0));
  b = hn::BitCast(d, hn::InterleaveUpper(pairs, ab0, ce0));
  c = hn::BitCast(d, hn::InterleaveLower(pairs, ab1, ce1));
  e = hn::BitCast(d, hn::InterleaveUpper(pairs, ab1, ce1));
}

/// The blocks of a vector lie four pixels apart.
template <class D>
HWY_INLINE void storeBlocks(hn::Vec<D> v, D d, float* to, int64_t pitch) {
  if constexpr (hn::MaxLanes(d) == 4) {
    hn::StoreU(v, d, to);
  } else {
    const hn::Half<D> half;
    storeBlocks(hn::LowerHalf(half, v), half, to, pitch);
    storeBlocks(hn::UpperHalf(half, v), half, to + int64_t{hn::MaxLanes(half)} * pitch, pitch);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> loadBlocks(D d, const float* from, int64_t pitch) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, loadBlocks(half, from + int64_t{hn::MaxLanes(half)} * pitch, pitch),
                       loadBlocks(half, from, pitch));
  }
}

}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
