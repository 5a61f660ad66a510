#include "ops/tensor/moments.h"

#include <algorithm>
#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/tensor/moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::tensor::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
constexpr int64_t kChunk = 2048;

// Of data - centre, or of its squares.
template <bool kSquares>
HWY_INLINE float sumAbout(const float* data, int64_t count, float centre) {
  std::array<hn::Vec<decltype(kFloats)>, 4> sums;
  for (auto& sum : sums) sum = hn::Zero(kFloats);
  const auto middle = hn::Set(kFloats, centre);
  const auto add = [&](auto value, auto& sum) HWY_ATTR {
    const auto gap = hn::Sub(value, middle);
    sum = kSquares ? hn::MulAdd(gap, gap, sum) : hn::Add(gap, sum);
  };
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v) add(hn::LoadU(kFloats, data + i + v * kLanes), sums[v]);
  }
  for (; i < count; i += kLanes) {
    add(hn::LoadNOr(middle, kFloats, data + i, static_cast<size_t>(count - i)), sums[0]);
  }
  return hn::ReduceSum(kFloats, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

// Each chunk is read twice from L1, and the chunks are pooled in float64.
Moments pooledMoments(const float* data, int64_t count) {
  double mean = 0;
  double squares = 0;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done);
    const float centre =
        data[done] + sumAbout<false>(data + done, size, data[done]) / static_cast<float>(size);
    const double gap = centre - mean;
    const double share = static_cast<double>(size) / static_cast<double>(done + size);
    squares +=
        sumAbout<true>(data + done, size, centre) + gap * gap * static_cast<double>(done) * share;
    mean += gap * share;
  }
  return {static_cast<float>(mean), static_cast<float>(squares / static_cast<double>(count))};
}

}  // namespace
}  // namespace graft::ops::tensor::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::tensor {

Moments momentsOf(const float* data, int64_t count) {
  return GRAFT_SIMD_DISPATCH(pooledMoments)(data, count);
}

}  // namespace graft::ops::tensor
#endif
