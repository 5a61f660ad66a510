// What the kernels share for one SIMD target. It is included again for each, after highway.h.
#if defined(GRAFT_ENGINE_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_ENGINE_CPU_LANES_INL_H
#undef GRAFT_ENGINE_CPU_LANES_INL_H
#else
#define GRAFT_ENGINE_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>

#include "engine/cpu/kernels/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
using Vec = hn::Vec<decltype(kFloats)>;

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
/// a * b + c
HWY_INLINE Vec madd(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vec madd(float a, Vec b, Vec c) { return hn::MulAdd(splat(a), b, c); }
/// On x86 a NaN stays.
HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return hn::Min(high, hn::Max(low, x)); }

template <size_t kCount>
HWY_INLINE void applyQuick(const Quick& quick, std::array<Vec, kCount>& sums) {
  if (quick.kind == Quick::Kind::kNone) return;
  const Vec low = splat(quick.bounds.low);
  const Vec high = splat(quick.bounds.high);
  if (quick.kind == Quick::Kind::kClamp) {
    HWY_UNROLL(24)
    for (size_t i = 0; i < kCount; ++i) sums[i] = clamp(sums[i], low, high);
    return;
  }
  HWY_UNROLL(24)
  for (size_t i = 0; i < kCount; ++i) {
    sums[i] = hn::Mul(sums[i], clamp(madd(quick.alpha, sums[i], splat(quick.beta)), low, high));
  }
  if (quick.scale == 1 && quick.shift == 0) return;
  HWY_UNROLL(24)
  for (size_t i = 0; i < kCount; ++i) sums[i] = madd(quick.scale, sums[i], splat(quick.shift));
}

/// Access to a whole vector.
struct Whole {
  static HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
  static HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }
  static HWY_INLINE Vec keep(Vec value, float /*others*/) { return value; }
};

/// Access to the first lanes alone.
struct Part {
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
  for (; first + kLanes <= count; first += kLanes) body(first, Whole());
  if (first < count) body(first, Part{static_cast<size_t>(count - first)});
}

/// Calls body(first, access, vectors) with room for four vectors, or at the end for one. Several at
/// a time hide the wait for each step of one.
template <class Body>
HWY_INLINE void forVectorsInFours(int64_t count, const Body& body) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) body(done, Whole(), std::array<Vec, 4>());
  forVectors(count - done, [&](int64_t first, auto lanes)
                               HWY_ATTR { body(done + first, lanes, std::array<Vec, 1>()); });
}

/// e^x for |x| up to 87, within 2e-7.
HWY_INLINE Vec expWithin(Vec x) {
  const Vec magic = splat(0x1.8p23F);  // adding it leaves the nearest integer in the lowest bits
  const Vec biased = madd(1.44269504F, x, magic);
  const Vec whole = hn::Sub(biased, magic);
  const Vec r = madd(2.12194440e-4F, whole, madd(-0.693359375F, whole, x));
  Vec sum = madd(0.00828929059F, r, splat(0.0418978221F));
  sum = madd(madd(sum, r, splat(0.166676521F)), r, splat(0.499991506F));
  sum = madd(madd(sum, r, splat(0.999999701F)), r, splat(1));
  const hn::RebindToSigned<decltype(kFloats)> bits;
  const auto scaled = hn::Add(hn::BitCast(bits, sum), hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return hn::BitCast(kFloats, scaled);
}

/// What would be near the subnormal range becomes 0.
HWY_INLINE Vec exp(Vec x) {
  const Vec root = expWithin(hn::Mul(clamp(x, splat(-90), splat(90)), splat(0.5F)));
  const Vec power = hn::IfThenZeroElse(hn::Lt(x, splat(-87)), hn::Mul(root, root));
  return hn::IfThenElse(hn::IsNaN(x), x, power);
}

}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
