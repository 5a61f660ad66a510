#include "engine/cpu/kernels/epilogue.h"

#include <cfloat>
#include <numbers>
#include <utility>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

// After highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

constexpr float kMaxAngle = 39000;

// The last coefficient is the constant.
template <size_t kCount>
HWY_INLINE Vec polynomial(Vec x, const std::array<float, kCount>& coefficients) {
  Vec sum = splat(coefficients[0]);
  for (size_t i = 1; i < kCount; ++i) sum = madd(sum, x, splat(coefficients[i]));
  return sum;
}

// numerator * sigmoid(x). A NaN in x must be in the numerator too. Most layers of a detector end
// in this. It takes e^-x as 2^n (even + r) / (even - r), to the last digit, and so needs one
// division. At the lower bound n is 128, whose power is infinity: the sigmoid is then exactly 0.
HWY_INLINE Vec timesSigmoid(Vec numerator, Vec x) {
  constexpr float kSlope = -1.44269504F;
  const Vec magic = splat(0x1.8p23F + 127);  // adding it leaves an exponent in the lowest bits
  const Vec within = clamp(x, splat(-88.7F), splat(80));
  const Vec biased = madd(kSlope, within, magic);
  const Vec r = madd(kSlope, within, hn::Sub(magic, biased));
  const Vec even = polynomial<3>(hn::Mul(r, r), {-0.000920802704F, 0.115524046F, 2.88539004F});
  const Vec below = hn::Sub(even, r);
  const hn::RebindToSigned<decltype(kFloats)> bits;
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return hn::Mul(numerator, hn::Div(below, madd(hn::Add(even, r), power, below)));
}

HWY_INLINE Vec sigmoid(Vec x) { return timesSigmoid(hn::IfThenElse(hn::IsNaN(x), x, splat(1)), x); }

// Near 0, where `far` is a difference of two numbers near 1, this takes an odd series instead.
HWY_INLINE Vec orSeries(Vec x, Vec far, const std::array<float, 4>& series) {
  const Vec near = hn::Mul(x, polynomial(hn::Mul(x, x), series));
  return hn::IfThenElse(hn::Ge(hn::Abs(x), splat(0.2F)), far, near);
}

// e^x for x up to 87, and exactly 0 below -80. What vanishes must be 0, not just tiny: a gate is
// multiplied by its input, which in a mask is the lowest float.
HWY_INLINE Vec expOrZero(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, splat(-80)), expWithin(x)); }

// factor * (1 - erf(slope * |x|)), by formula 7.1.26 of Abramowitz and Stegun. It stays above
// 1e-37.
HWY_INLINE Vec erfcOfSize(Vec x, float slope = 1, float factor = 1) {
  const Vec size = atMost(hn::Abs(x), splat(9 / slope));
  const Vec t = hn::Div(splat(1), madd(0.3275911F * slope, size, splat(1)));
  const Vec sum =
      polynomial<5>(t, {1.061405429F * factor, -1.453152027F * factor, 1.421413741F * factor,
                        -0.284496736F * factor, 0.254829592F * factor});
  return hn::Mul(hn::Mul(sum, t), expWithin(hn::Mul(hn::Mul(size, size), splat(-slope * slope))));
}

// log(1 + e^x) = max(x, 0) + 2 atanh(e / (2 + e)), with e = e^-|x|.
HWY_INLINE Vec softplus(Vec x) {
  const Vec e = expOrZero(hn::Neg(hn::Abs(x)));
  const Vec s = hn::Div(e, hn::Add(e, splat(2)));
  const Vec sum = polynomial<7>(hn::Mul(s, s),
                                {2 / 13.0F, 2 / 11.0F, 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F, 2});
  return madd(s, sum, atLeast(x, splat(0)));
}

HWY_INLINE Vec elu(Vec x, Vec alpha) {
  const Vec far = hn::Sub(expWithin(clamp(x, splat(-80), splat(0))), splat(1));
  const Vec near = hn::Mul(x, polynomial<4>(x, {1 / 24.0F, 1 / 6.0F, 0.5F, 1}));
  const Vec below = hn::IfThenElse(hn::Lt(x, splat(-0.08F)), far, near);
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(alpha, below), x);
}

// Highway's functions hold for a part of the range. The C library takes a vector that leaves it.
HWY_INLINE Vec orScalar(Vec x, float low, float high, Vec fast, float (*exact)(float)) {
  if (hn::AllTrue(kFloats, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))))) return fast;
  std::array<float, kLanes> given;
  std::array<float, kLanes> results;
  FullVector::store(x, given.data());
  FullVector::store(fast, results.data());
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(given[i] >= low && given[i] <= high)) results[i] = exact(given[i]);
  }
  return FullVector::load(results.data());
}

#ifdef __MINGW32__
// MinGW's sine and cosine are x87's, which knows 66 bits of pi. This takes whole turns off first,
// by Payne and Hanek's method: each product with 24 bits of 1 / (2 pi) is exact.
double angleOf(float x) {
  double turns = 0;
  for (const double part : {0x28BE60p-24, 0xDB9391p-48, 0x054A7Fp-72, 0x09D5F4p-96, 0x7D4D37p-120,
                            0x7036D8p-144, 0xA5664Fp-168, 0x10E410p-192}) {
    turns += x * part - std::nearbyint(x * part);
    turns -= std::nearbyint(turns);
  }
  return 2 * std::numbers::pi * turns;
}
#else
float angleOf(float x) { return x; }
#endif

struct Parameters {
  Vec alpha, beta, low, high;
};

template <Kind kKind>
HWY_INLINE Vec activate(Vec x, const Parameters& p) {
  switch (kKind) {
    case Kind::kLinear:
      return clamp(madd(x, p.alpha, p.beta), p.low, p.high);
    case Kind::kHardSwish:
      return hn::Mul(x, clamp(madd(x, p.alpha, p.beta), p.low, p.high));
    case Kind::kLeaky:
      return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, p.alpha), x);
    case Kind::kElu:
      return elu(x, p.alpha);
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kSilu:
      return timesSigmoid(x, x);
    case Kind::kSwish:
      return timesSigmoid(x, hn::Mul(x, p.alpha));
    case Kind::kCubicSwish:
      return timesSigmoid(x, hn::Mul(x, madd(p.beta, hn::Mul(x, x), p.alpha)));
    case Kind::kTanh:
      return orSeries(x, hn::Sub(timesSigmoid(splat(2), hn::Add(x, x)), splat(1)),
                      {-17 / 315.0F, 2 / 15.0F, -1 / 3.0F, 1});
    case Kind::kErf:
      return orSeries(x, hn::CopySign(hn::Sub(splat(1), erfcOfSize(x)), x),
                      {-0.0268661706F, 0.112837917F, -0.376126389F, 1.12837917F});
    case Kind::kGelu: {
      const Vec tail =
          hn::IfThenZeroElse(hn::Lt(x, splat(-12.5F)), erfcOfSize(x, 0.707106781F, 0.5F));
      return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
    }
    case Kind::kSoftplus:
      return softplus(x);
    case Kind::kMish: {
      const Vec e = expOrZero(atMost(x, splat(20)));
      const Vec n = hn::Mul(e, hn::Add(e, splat(2)));
      return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
    }
    case Kind::kExp:
      return exp(x);
    case Kind::kSqrt:
      return hn::Sqrt(x);
    case Kind::kAbs:
      return hn::Abs(x);
    case Kind::kReciprocal:
      return hn::Div(splat(1), x);
    case Kind::kLog:
      return orScalar(x, FLT_MIN, FLT_MAX, hn::Log(kFloats, x),
                      [](float y) { return std::log(y); });
    case Kind::kSin:
      return orScalar(x, -kMaxAngle, kMaxAngle, hn::Sin(kFloats, x),
                      [](float y) { return static_cast<float>(std::sin(angleOf(y))); });
    case Kind::kCos:
      return orScalar(x, -kMaxAngle, kMaxAngle, hn::Cos(kFloats, x),
                      [](float y) { return static_cast<float>(std::cos(angleOf(y))); });
    case Kind::kCube:
      return hn::Mul(hn::Mul(x, x), x);
    default:
      return hn::Mul(x, x);
  }
}

template <Kind kKind>
HWY_FLATTEN void applyWith(const Epilogue& epilogue, Rows from, Rows residual, Rows to,
                           int64_t rows, int64_t length) {
  const Activation& a = epilogue.activation;
  const Parameters parameters{splat(a.alpha), splat(a.beta), splat(a.bounds.low),
                              splat(a.bounds.high)};
  const Vec scale = splat(epilogue.scale);
  const Vec shift = splat(epilogue.shift);
  const bool scaled = epilogue.isScaled();
  const bool before = epilogue.residual == Epilogue::Residual::kBefore;
  const bool after = epilogue.residual == Epilogue::Residual::kAfter;
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from.from(row, 0).data;
    const float* other = residual.from(row, 0).data;
    float* target = to.from(row, 0).data;
    const auto step = [&]<size_t kCount>(int64_t i, auto lanes,
                                         std::array<Vec, kCount> xs) HWY_ATTR {
      const auto each = [&](const auto& change) HWY_ATTR {
        HWY_UNROLL(4)
        for (size_t v = 0; v < kCount; ++v) change(xs[v], i + static_cast<int64_t>(v) * kLanes);
      };
      const auto addOther = [&](Vec& x, int64_t at)
                                HWY_ATTR { x = hn::Add(x, lanes.load(other + at)); };
      each([&](Vec& x, int64_t at) HWY_ATTR { x = lanes.load(source + at); });
      if (before) each(addOther);
      each([&](Vec& x, int64_t) HWY_ATTR { x = activate<kKind>(x, parameters); });
      if (scaled) each([&](Vec& x, int64_t) HWY_ATTR { x = madd(x, scale, shift); });
      if (after) each(addOther);
      each([&](Vec& x, int64_t at) HWY_ATTR { lanes.store(x, target + at); });
    };
    forVectorsInFours(length, step);
  }
}

template <size_t... kKinds>
constexpr auto tableOf(std::index_sequence<kKinds...> /*kinds*/) {
  return std::array{&applyWith<static_cast<Kind>(kKinds)>...};
}

void finishRows(const Epilogue& epilogue, Rows from, Rows residual, Rows to, int64_t rows,
                int64_t length) {
  static constexpr auto kTable =
      tableOf(std::make_index_sequence<static_cast<size_t>(Kind::kCount)>());
  kTable[static_cast<size_t>(epilogue.activation.kind)](epilogue, from, residual, to, rows, length);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void applyEpilogue(const Epilogue& epilogue, Rows from, Rows residual, Rows to, int64_t rows,
                   int64_t length) {
  if (from.data == to.data && epilogue.isIdentity()) return;
  if (from.stride == length && to.stride == length &&
      (residual.data == nullptr || residual.stride == length)) {
    length *= std::exchange(rows, 1);
  }
  GRAFT_SIMD_DISPATCH(finishRows)(epilogue, from, residual, to, rows, length);
}

}  // namespace graft::engine::cpu
#endif
