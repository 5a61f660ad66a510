// Vectors of float32, as the kernels use them. It is included again for each SIMD target.
#if defined(GRAFT_OPS_GEMM_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_OPS_GEMM_VECTOR_INL_H
#undef GRAFT_OPS_GEMM_VECTOR_INL_H
#else
#define GRAFT_OPS_GEMM_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>

#include "ops/gemm/gemm.h"

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
/// The accumulators of a GEMM tile take three quarters of the registers.
inline constexpr int kMaxVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kNR = kMaxVectors * kLanes;
using Vec = hn::Vec<decltype(kFloats)>;

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
/// a * b + c
HWY_INLINE Vec madd(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vec madd(float a, Vec b, Vec c) { return hn::MulAdd(splat(a), b, c); }

/// In these three, a NaN in `x` stays. On Arm, Highway's Min and Max would give the bound.
#if HWY_ARCH_ARM_A64
HWY_INLINE Vec atLeast(Vec x, Vec low) { return Vec(vmaxq_f32(low.raw, x.raw)); }
HWY_INLINE Vec atMost(Vec x, Vec high) { return Vec(vminq_f32(high.raw, x.raw)); }
#else
HWY_INLINE Vec atLeast(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec atMost(Vec x, Vec high) { return hn::Min(high, x); }
#endif
HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return atMost(atLeast(x, low), high); }

#if HWY_ARCH_ARM_A64
/// a[kLane] * b + c, and a * b + c. These keep their order: GCC would otherwise move all loads of
/// an unrolled loop to its top, and run out of registers. Loads that follow each other become an
/// ldp.
template <int kLane>
HWY_INLINE Vec maddLane(Vec a, Vec b, Vec c) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(c.raw) : "w"(b.raw), "w"(a.raw), "i"(kLane));
  return c;
}

HWY_INLINE Vec maddInOrder(Vec a, Vec b, Vec c) {
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(c.raw) : "w"(a.raw), "w"(b.raw));
  return c;
}

/// Calls body<0>() to body<kCount - 1>(), for instructions that take the number of a lane.
template <int kCount = kLanes, class Body>
HWY_INLINE void forLanes(const Body& body) {
  if constexpr (kCount > 1) forLanes<kCount - 1>(body);
  body.template operator()<kCount - 1>();
}
#endif

template <size_t kCount>
HWY_INLINE void applyActivation(const FusedActivation& fused, std::array<Vec, kCount>& sums) {
  if (fused.kind == FusedActivation::Kind::kNone) return;
  if (fused.kind == FusedActivation::Kind::kScale) {
    HWY_UNROLL(24)
    for (size_t i = 0; i < kCount; ++i) sums[i] = hn::Mul(sums[i], splat(fused.scale));
    return;
  }
  const Vec low = splat(fused.bounds.low);
  const Vec high = splat(fused.bounds.high);
  if (fused.kind == FusedActivation::Kind::kClamp) {
    HWY_UNROLL(24)
    for (size_t i = 0; i < kCount; ++i) sums[i] = clamp(sums[i], low, high);
    return;
  }
  HWY_UNROLL(24)
  for (size_t i = 0; i < kCount; ++i) {
    sums[i] = hn::Mul(sums[i], clamp(madd(fused.alpha, sums[i], splat(fused.beta)), low, high));
  }
  if (fused.scale == 1 && fused.shift == 0) return;
  HWY_UNROLL(24)
  for (size_t i = 0; i < kCount; ++i) sums[i] = madd(fused.scale, sums[i], splat(fused.shift));
}

/// Loads and stores a full vector.
struct FullVector {
  static HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
  static HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }
  static HWY_INLINE Vec keep(Vec value, float /*others*/) { return value; }
};

/// Loads and stores the first lanes alone.
struct PartialVector {
  size_t count;

  HWY_INLINE Vec load(const float* from) const {
#if HWY_TARGET == HWY_AVX2 && !HWY_IS_ASAN
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
    return hn::LoadN(kFloats, from, count);
#endif
  }

  // AVX2's masked store takes dozens of cycles on AMD's cores.
  HWY_INLINE void store(Vec value, float* to) const {
#if HWY_TARGET == HWY_AVX2
    const hn::Half<decltype(kFloats)> half;
    auto rest = hn::LowerHalf(half, value);
    if ((count & 4) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, value);
    }
    if ((count & 2) != 0) {
      hn::StoreU(hn::LowerHalf(rest), hn::Half<decltype(half)>(), to + (count & 4));
      rest = hn::ConcatUpperUpper(half, rest, rest);
    }
    if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
#else
    hn::StoreN(value, kFloats, to, count);
#endif
  }

  HWY_INLINE Vec keep(Vec value, float others) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, splat(others));
  }
};

/// Calls body(first, access) for each vector of `count` floats.
template <class Body>
HWY_INLINE void forVectors(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(first, FullVector());
  if (first < count) body(first, PartialVector{static_cast<size_t>(count - first)});
}

/// Calls body(first, access, vectors) with room for four vectors, or at the end for one. Four
/// independent chains hide the latency of each.
template <class Body>
HWY_INLINE void forVectorsInFours(int64_t count, const Body& body) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    body(done, FullVector(), std::array<Vec, 4>());
  }
  forVectors(count - done, [&](int64_t first, auto lanes)
                               HWY_ATTR { body(done + first, lanes, std::array<Vec, 1>()); });
}

/// Rounds to the nearest, ties to even. With `kNative`, the CPU has AVX512-BF16, whose instruction
/// flushes subnormal numbers, as its dot product would.
template <bool kNative>
HWY_INLINE auto roundedToBf16(Vec first, Vec second) {
  const hn::Repartition<uint16_t, decltype(kFloats)> halves;
#if HWY_TARGET == HWY_AVX3 && defined(__GNUC__)
  if constexpr (kNative) {
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
    return hn::BitCast(halves, first);
  }
#endif
  const hn::RebindToUnsigned<decltype(kFloats)> bits;
  const auto rounded = [&](Vec x) HWY_ATTR {
    const auto raw = hn::BitCast(bits, hn::IfThenElse(hn::IsNaN(x), splat(NAN), x));
    const auto odd = hn::And(hn::ShiftRight<16>(raw), hn::Set(bits, 1));
    return hn::ShiftRight<16>(hn::Add(raw, hn::Add(odd, hn::Set(bits, 0x7FFF))));
  };
  return hn::OrderedTruncate2To(halves, rounded(first), rounded(second));
}

/// Stores `count` elements, of which vectorAt(first, access) gives a vector at a time.
template <bool kNative, class VectorAt>
HWY_INLINE void storeBf16(BFloat16* to, int64_t count, const VectorAt& vectorAt) {
  const hn::Repartition<uint16_t, decltype(kFloats)> halves;
  auto* bits = reinterpret_cast<uint16_t*>(to);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Vec first = vectorAt(i, FullVector());
    hn::StoreU(roundedToBf16<kNative>(first, vectorAt(i + kLanes, FullVector())), halves, bits + i);
  }
  if (i == count) return;
  std::array<Vec, 2> rest = {splat(0), splat(0)};
  forVectors(count - i,
             [&](int64_t at, auto lanes) HWY_ATTR { rest[at / kLanes] = vectorAt(i + at, lanes); });
  hn::StoreN(roundedToBf16<kNative>(rest[0], rest[1]), halves, bits + i,
             static_cast<size_t>(count - i));
}

}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
