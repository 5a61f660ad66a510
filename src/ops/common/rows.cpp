#include "ops/common/rows.h"

#include <algorithm>
#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

alignas(64) constexpr std::array<float, 64> kZeros{};

// The channels go in steps of kVectors vectors, of which the last overlaps the one before.
template <int kVectors, class D>
void sumInSteps(D d, const Rows rows, const Taps taps, int64_t points, int64_t samples, float* out,
                int64_t outPitch) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  constexpr int64_t kStep = kVectors * kLanes;
  if constexpr (kStep > 1) {
    if (rows.channels < kStep) {
      if constexpr (kVectors > 1) {
        return sumInSteps<kVectors / 2>(d, rows, taps, points, samples, out, outPitch);
      } else {
        return sumInSteps<1>(hn::Half<D>(), rows, taps, points, samples, out, outPitch);
      }
    }
  }
  for (int64_t point = 0; point < points; ++point) {
    for (int64_t next = 0; next < rows.channels; next += kStep) {
      const int64_t channel = std::min(next, rows.channels - kStep);
      // The left and the right taps have sums of their own, which hides their latency.
      std::array<hn::Vec<D>, size_t{2} * kVectors> sums;
      for (auto& sum : sums) sum = hn::Zero(d);
      for (int64_t sample = point * samples; sample < (point + 1) * samples; ++sample) {
        HWY_UNROLL(4)
        for (int corner = 0; corner < 4; ++corner) {
          const int64_t pixel = taps.pixel[sample + corner * taps.stride];
          const float* source =
              pixel < 0 ? kZeros.data() : rows.data + pixel * rows.pitch + channel;
          const auto weight = hn::Set(d, taps.weight[sample + corner * taps.stride]);
          HWY_UNROLL(4)
          for (int v = 0; v < kVectors; ++v) {
            auto& sum = sums[2 * v + corner % 2];
            sum = hn::MulAdd(weight, hn::LoadU(d, source + v * kLanes), sum);
          }
        }
      }
      HWY_UNROLL(4)
      for (size_t v = 0; v < kVectors; ++v) {
        hn::StoreU(hn::Add(sums[2 * v], sums[2 * v + 1]), d,
                   out + point * outPitch + channel + v * kLanes);
      }
    }
  }
}

void sumAll(const Rows& rows, const Taps& taps, int64_t points, int64_t samples, float* out,
            int64_t outPitch) {
  sumInSteps<4>(hn::CappedTag<float, 16>(), rows, taps, points, samples, out, outPitch);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void sumRows(const Rows& rows, const Taps& taps, int64_t points, int64_t samples, float* out,
             int64_t outPitch) {
  GRAFT_SIMD_DISPATCH(sumAll)(rows, taps, points, samples, out, outPitch);
}

}  // namespace graft::ops
#endif
