#include "ops/common/half.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/half.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalves;
constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kBits;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));

// Highway's emulation for CPUs without F16C loses infinities and NaN.
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2
constexpr bool kNative = false;
#else
constexpr bool kNative = true;
#endif

void widenAll(const Half* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; kNative && i + kLanes <= count; i += kLanes) {
    const auto halves = hn::BitCast(kHalves, hn::LoadU(kBits, &from[i].bits));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

void narrowAll(const float* from, int64_t count, Half* to) {
  int64_t i = 0;
  for (; kNative && i + kLanes <= count; i += kLanes) {
    const auto halves = hn::DemoteTo(kHalves, hn::LoadU(kFloats, from + i));
    hn::StoreU(hn::BitCast(kBits, halves), kBits, &to[i].bits);
  }
  for (; i < count; ++i) to[i] = Half(from[i]);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void widen(const Half* from, int64_t count, float* to) {
  GRAFT_SIMD_DISPATCH(widenAll)(from, count, to);
}

void narrow(const float* from, int64_t count, Half* to) {
  GRAFT_SIMD_DISPATCH(narrowAll)(from, count, to);
}

}  // namespace graft::ops
#endif
