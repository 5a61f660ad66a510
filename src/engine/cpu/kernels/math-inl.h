// The exponential function in vectors. It is included again for each SIMD target.
#if defined(GRAFT_ENGINE_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_ENGINE_CPU_MATH_INL_H
#undef GRAFT_ENGINE_CPU_MATH_INL_H
#else
#define GRAFT_ENGINE_CPU_MATH_INL_H
#endif

#include "engine/cpu/kernels/epilogue.h"
#include "ops/gemm/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {

using namespace ops::HWY_NAMESPACE;

/// e^x as a mantissa, and a float whose lowest bits are the exponent.
HWY_INLINE std::array<Vec, 2> expParts(Vec x) {
  const Vec magic = splat(0x1.8p23F);  // adding it leaves the nearest integer in the lowest bits
  const Vec biased = madd(1.44269504F, x, magic);
  const Vec whole = hn::Sub(biased, magic);
  const Vec r = madd(2.12194440e-4F, whole, madd(-0.693359375F, whole, x));
  Vec sum = madd(0.00828929059F, r, splat(0.0418978221F));
  sum = madd(madd(sum, r, splat(0.166676521F)), r, splat(0.499991506F));
  return {madd(madd(sum, r, splat(0.999999701F)), r, splat(1)), biased};
}

/// e^x for |x| up to 87, within 2e-7.
HWY_INLINE Vec expWithin(Vec x) {
  const auto [sum, biased] = expParts(x);
  const hn::RebindToSigned<decltype(kFloats)> bits;
  const auto scaled = hn::Add(hn::BitCast(bits, sum), hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return hn::BitCast(kFloats, scaled);
}

/// e^x for x up to 0; NaN stays. What could become subnormal is 0, as it would slow the next GEMM.
HWY_INLINE Vec softmaxExp(Vec x) {
  const auto [mantissa, biased] = expParts(x);
  const hn::RebindToSigned<decltype(kFloats)> bits;
  const auto power =
      hn::Add(hn::ShiftLeft<23>(hn::BitCast(bits, biased)), hn::Set(bits, 127 << 23));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-70)), hn::Mul(mantissa, hn::BitCast(kFloats, power)));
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
