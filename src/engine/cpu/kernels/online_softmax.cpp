#include "engine/cpu/kernels/online_softmax.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/online_softmax.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

void scaleRow(float* row, int64_t length, float factor) {
  forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(lanes.load(row + i), splat(factor)), row + i);
  });
}

// Adds the mask, and fills the row up to `padded` with minus infinity. Returns its maximum.
template <bool kMasked>
HWY_INLINE float prepareRow(float* row, const float* mask, int64_t length, int64_t padded) {
  std::array<Vec, 4> best = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY),
                             splat(-INFINITY)};
  forVectorsInFours(length, [&]<size_t kCount, class Lanes>(int64_t i, Lanes lanes,
                                                            std::array<Vec, kCount>) HWY_ATTR {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kCount; ++v, i += kLanes) {
      Vec x = FullVector::load(row + i);
      if (kMasked) x = hn::Add(x, lanes.load(mask + i));
      x = lanes.keep(x, -INFINITY);
      if (kMasked || !std::is_same_v<Lanes, FullVector>) FullVector::store(x, row + i);
      best[v] = hn::Max(x, best[v]);
    }
  });
  for (int64_t i = roundUp(length, kLanes); i < padded; i += kLanes) {
    FullVector::store(splat(-INFINITY), row + i);
  }
  return hn::ReduceMax(kFloats, hn::Max(hn::Max(best[0], best[1]), hn::Max(best[2], best[3])));
}

// Each phase takes all rows, so that the latency of one row's reduction hides behind the next row.
template <bool kNativeBf16>
HWY_FLATTEN void updateWith(const SoftmaxBlock block, SoftmaxState* states) {
  const int64_t padded = roundUp(block.length, kLanes);
  for (int64_t r = 0; r < block.rows; ++r) {
    float* row = block.scores.from(r, 0).data;
    const int64_t length = std::clamp<int64_t>(block.visible + r, 0, block.length);
    const float max = block.mask.data == nullptr
                          ? prepareRow<false>(row, nullptr, length, padded)
                          : prepareRow<true>(row, block.mask.from(r, 0).data, length, padded);
    SoftmaxState& state = states[r];
    if (block.sums.data != nullptr && max > state.max) {
      const float factor = hn::GetLane(softmaxExp(splat(state.max - max)));
      state.total *= factor;
      scaleRow(block.sums.from(r, 0).data, block.sumLength, factor);
    }
    state.max = std::max(state.max, max);
  }
  for (int64_t r = 0; r < block.rows; ++r) {
    float* row = block.scores.from(r, 0).data;
    const Vec max = splat(states[r].max == -INFINITY ? 0 : states[r].max);
    Vec total = splat(0);
    const auto power = [&](int64_t i, auto /*lanes*/) HWY_ATTR {
      const Vec result = softmaxExp(hn::Sub(FullVector::load(row + i), max));
      total = hn::Add(total, result);
      return result;
    };
    if (block.rounded.data != nullptr) {
      storeBf16<kNativeBf16>(block.rounded.from(r, 0).data, padded, power);
    } else {
      for (int64_t i = 0; i < padded; i += kLanes) FullVector::store(power(i, 0), row + i);
    }
    states[r].total += hn::ReduceSum(kFloats, total);
  }
}

void updateRows(const SoftmaxBlock& block, SoftmaxState* states) {
  (simd::hasBf16() ? updateWith<true> : updateWith<false>)(block, states);
}

void finishRows(const SoftmaxState* states, ZeroRows zeroRows, Rows sums, int64_t rows,
                int64_t length) {
  for (int64_t r = 0; r < rows; ++r) {
    const auto [max, total] = states[r];
    const bool masked = max <= std::numeric_limits<float>::lowest() && !std::isnan(total);
    if ((zeroRows == ZeroRows::kNaN && !(total > 0)) || (zeroRows == ZeroRows::kMasked && masked)) {
      std::fill_n(sums.from(r, 0).data, length, 0.0F);
    } else {
      scaleRow(sums.from(r, 0).data, length, 1 / total);
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void updateSoftmax(const SoftmaxBlock& block, SoftmaxState* states) {
  GRAFT_SIMD_DISPATCH(updateRows)(block, states);
}

void finishSoftmax(const SoftmaxState* states, ZeroRows zeroRows, Rows sums, int64_t rows,
                   int64_t length) {
  GRAFT_SIMD_DISPATCH(finishRows)(states, zeroRows, sums, rows, length);
}

}  // namespace graft::engine::cpu
#endif
