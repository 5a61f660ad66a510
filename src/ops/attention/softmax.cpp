#include "ops/attention/softmax.h"

#include <cmath>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::attention::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));

HWY_INLINE auto load(const float* from, int64_t left, float rest) {
  if (left >= kLanes) return hn::LoadU(kFloats, from);
  return hn::LoadNOr(hn::Set(kFloats, rest), kFloats, from, static_cast<size_t>(left));
}

HWY_INLINE void store(hn::Vec<decltype(kFloats)> value, float* to, int64_t left) {
  if (left >= kLanes) return hn::StoreU(value, kFloats, to);
  hn::StoreN(value, kFloats, to, static_cast<size_t>(left));
}

void softmaxRow(const float* scores, float scale, const float* mask, int64_t count, float* out) {
  auto best = hn::Set(kFloats, -INFINITY);
  for (int64_t i = 0; i < count; i += kLanes) {
    auto value = hn::Mul(load(scores + i, count - i, -INFINITY), hn::Set(kFloats, scale));
    if (mask != nullptr) value = hn::Add(value, load(mask + i, count - i, 0));
    best = hn::Max(value, best);
    store(value, out + i, count - i);
  }
  best = hn::MaxOfLanes(kFloats, best);
  auto sum = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto below = hn::Sub(load(out + i, count - i, -INFINITY), best);
    // What would be subnormal becomes 0: it would slow the product that follows.
    const auto tiny = hn::Lt(below, hn::Set(kFloats, -70));
    const auto power = hn::IfThenZeroElse(tiny, hn::Exp(kFloats, hn::IfThenZeroElse(tiny, below)));
    const auto value = hn::IfThenElse(hn::IsNaN(below), below, power);
    sum = hn::Add(sum, value);
    store(value, out + i, count - i);
  }
  const auto share = hn::Div(hn::Set(kFloats, 1), hn::SumOfLanes(kFloats, sum));
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(load(out + i, count - i, 0), share), out + i, count - i);
  }
}

}  // namespace
}  // namespace graft::ops::attention::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::attention {

void softmax(const float* scores, float scale, const float* mask, int64_t count, float* out) {
  GRAFT_SIMD_DISPATCH(softmaxRow)(scores, scale, mask, count, out);
}

}  // namespace graft::ops::attention
#endif
