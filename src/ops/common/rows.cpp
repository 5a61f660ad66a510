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

constexpr int64_t kLongestRow = 256;
alignas(64) constexpr std::array<float, kLongestRow> kZeros{};

// Without a branch, which the edges of a map would make unpredictable.
HWY_INLINE const float* rowOrZeros(const float* data, int64_t pixel, int64_t pitch) {
  const uintptr_t row = reinterpret_cast<uintptr_t>(data) + pixel * pitch * sizeof(float);
  const auto outside = static_cast<uintptr_t>(pixel >> 63);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const float*>((row & ~outside) |
                                        (reinterpret_cast<uintptr_t>(kZeros.data()) & outside));
}

// One sum over kVectors vectors of channels. If kAhead, that of the next point is prefetched.
template <int kVectors, bool kAhead, class D>
HWY_INLINE void sumPoint(D d, const float* data, int64_t pitch, const Taps taps, int64_t first,
                         int64_t samples, float* out) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  // The left and the right taps have sums of their own, which hides their latency.
  std::array<hn::Vec<D>, size_t{2} * kVectors> sums;
  for (auto& sum : sums) sum = hn::Zero(d);
  for (int64_t sample = first; sample < first + samples; ++sample) {
    HWY_UNROLL(4)
    for (int corner = 0; corner < 4; ++corner) {
      const int64_t at = sample + corner * taps.stride;
      if constexpr (kAhead) {
        const float* next = data + std::max(taps.pixel[at + samples], 0) * pitch;
        for (int64_t i = 0; i < kVectors * kLanes; i += 16) prefetchLine(next + i);
        prefetchLine(next + kVectors * kLanes - 1);  // it need not begin a cache line
      }
      const float* source = rowOrZeros(data, taps.pixel[at], pitch);
      const auto weight = hn::Set(d, taps.weight[at]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        auto& sum = sums[2 * v + corner % 2];
        sum = hn::MulAdd(weight, hn::LoadU(d, source + v * kLanes), sum);
      }
    }
  }
  HWY_UNROLL(4)
  for (size_t v = 0; v < kVectors; ++v) {
    hn::StoreU(hn::Add(sums[2 * v], sums[2 * v + 1]), d, out + v * kLanes);
  }
}

// The channels go in steps of kVectors vectors, of which the last overlaps the one before.
template <int kVectors, class D>
void sumInSteps(D d, const PixelRows rows, const Taps taps, int64_t points, int64_t samples,
                float* out, int64_t outPitch) {
  constexpr int64_t kStep = kVectors * hn::MaxLanes(d);
  if constexpr (kStep > 1) {
    if (rows.channels < kStep) {
      if constexpr (kVectors > 1) {
        return sumInSteps<kVectors / 2>(d, rows, taps, points, samples, out, outPitch);
      } else {
        return sumInSteps<1>(hn::Half<D>(), rows, taps, points, samples, out, outPitch);
      }
    }
  }
  const int64_t last = rows.channels - kStep;
  for (int64_t point = 0; point < points; ++point, out += outPitch) {
    for (int64_t channel = 0;; channel = std::min(channel + kStep, last)) {
      const float* data = rows.data + channel;
      if (kStep >= 16 && point + 1 < points) {
        sumPoint<kVectors, true>(d, data, rows.pitch, taps, point * samples, samples,
                                 out + channel);
      } else {
        sumPoint<kVectors, false>(d, data, rows.pitch, taps, point * samples, samples,
                                  out + channel);
      }
      if (channel == last) break;
    }
  }
}

// With one sample to a point, its four rows are found once for all channels.
template <class D>
void blend(D d, const PixelRows rows, const Taps taps, int64_t points, float* out,
           int64_t outPitch) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  if constexpr (kLanes > 1) {
    if (rows.channels < kLanes) return blend(hn::Half<D>(), rows, taps, points, out, outPitch);
  }
  for (int64_t point = 0; point < points; ++point, out += outPitch) {
    std::array<const float*, 4> sources;
    std::array<hn::Vec<D>, 4> weights;
    HWY_UNROLL(4)
    for (int corner = 0; corner < 4; ++corner) {
      const int64_t at = point + corner * taps.stride;
      sources[corner] = rowOrZeros(rows.data, taps.pixel[at], rows.pitch);
      weights[corner] = hn::Set(d, taps.weight[at]);
    }
    const auto vectorAt = [&](int64_t channel) HWY_ATTR {
      auto sum = hn::Mul(weights[0], hn::LoadU(d, sources[0] + channel));
      HWY_UNROLL(3)
      for (int corner = 1; corner < 4; ++corner) {
        sum = hn::MulAdd(weights[corner], hn::LoadU(d, sources[corner] + channel), sum);
      }
      hn::StoreU(sum, d, out + channel);
    };
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= rows.channels; channel += 4 * kLanes) {
      HWY_UNROLL(4)
      for (int64_t v = 0; v < 4; ++v) vectorAt(channel + v * kLanes);
    }
    for (; channel < rows.channels; channel += kLanes) {
      vectorAt(std::min(channel, rows.channels - kLanes));
    }
  }
}

void sumAll(const PixelRows& rows, const Taps& taps, int64_t points, int64_t samples, float* out,
            int64_t outPitch) {
  const hn::CappedTag<float, 16> d;
  if (samples != 1) return sumInSteps<4>(d, rows, taps, points, samples, out, outPitch);
  for (int64_t first = 0; first < rows.channels; first += kLongestRow) {
    blend(d, {rows.data + first, rows.pitch, std::min(kLongestRow, rows.channels - first)}, taps,
          points, out + first, outPitch);
  }
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void sumRows(const PixelRows& rows, const Taps& taps, int64_t points, int64_t samples, float* out,
             int64_t outPitch) {
  GRAFT_SIMD_DISPATCH(sumAll)(rows, taps, points, samples, out, outPitch);
}

}  // namespace graft::ops
#endif
