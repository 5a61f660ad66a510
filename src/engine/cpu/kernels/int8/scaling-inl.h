// Between bytes and floats, in vectors. It is included again for each SIMD target.
#if defined(GRAFT_ENGINE_CPU_INT8_SCALING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_ENGINE_CPU_INT8_SCALING_INL_H
#undef GRAFT_ENGINE_CPU_INT8_SCALING_INL_H
#else
#define GRAFT_ENGINE_CPU_INT8_SCALING_INL_H
#endif

#include "engine/cpu/kernels/int8/requantise.h"
#include "engine/cpu/kernels/int8/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {

/// Adding it leaves the nearest integer in the lowest bits.
inline constexpr float kMagic = 0x1.8p23F;

/// A Scaling, for one vector of columns. Bytes are taken as uint8: int8 has its top bit flipped.
struct ColumnScaling {
  Vec scale;
  Vec offset;
};

template <class Lanes>
HWY_INLINE ColumnScaling columnsOf(const Scaling& scaling, int64_t first, Lanes lanes) {
  const auto vectorOf = [&](std::span<const float> all) HWY_ATTR {
    if (all.size() > 1) return lanes.load(kFloats, all.data() + first);
    return splat(all.empty() ? 1 : all[0]);
  };
  const Vec offset = vectorOf(scaling.offset);
  return {vectorOf(scaling.scale), scaling.isSigned ? hn::Add(offset, splat(128)) : offset};
}

HWY_INLINE auto flipOf(const Scaling& scaling) {
  return hn::Set(kLaneBytes, scaling.isSigned ? 0x80 : 0);
}

HWY_INLINE Vec dequantised(hn::Vec<decltype(kLaneBytes)> bytes, const ColumnScaling& by) {
  return hn::Mul(hn::Sub(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes)), by.offset), by.scale);
}

/// `biased` is kMagic plus a number of steps, and `lowest` is that for the byte 0.
HWY_INLINE Ints stepsAbove(Vec biased, Vec lowest) {
  return hn::Sub(hn::BitCast(kInts, hn::Max(biased, lowest)), hn::BitCast(kInts, lowest));
}

HWY_INLINE auto saturated(Vec biased, Vec lowest) {
  const Ints q = stepsAbove(biased, lowest);
#if HWY_TARGET == HWY_AVX3
  return hn::DemoteTo(kLaneBytes, hn::BitCast(hn::RebindToUnsigned<decltype(kInts)>(), q));
#else
  return hn::DemoteTo(kLaneBytes, q);
#endif
}

/// Keeps the compiler from giving each address of an unrolled loop a counter of its own, which
/// takes longer to set up than a short loop runs.
template <class T>
HWY_INLINE T opaque(T value) {
#ifdef __GNUC__
  asm("" : "+r"(value));
#endif
  return value;
}

}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
