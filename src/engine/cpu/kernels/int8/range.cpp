#include "engine/cpu/kernels/int8/range.h"

#include <mutex>

#include "engine/cpu/kernels/loop_nest.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/range.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// It includes 0.
Bounds rangeOf(Rows from, int64_t rows, int64_t length) {
  std::array<Vec, 4> lows = {splat(0), splat(0), splat(0), splat(0)};
  std::array<Vec, 4> highs = lows;
  for (int64_t row = 0; row < rows; ++row) {
    const float* line = from.from(row, 0).data;
    forVectorsInFours(length, [&](int64_t first, auto lanes, auto room) HWY_ATTR {
      HWY_UNROLL(4)
      for (size_t i = 0; i < room.size(); ++i) {
        const Vec x = lanes.load(line + first + static_cast<int64_t>(i) * kLanes);
        lows[i] = hn::Min(x, lows[i]);
        highs[i] = hn::Max(x, highs[i]);
      }
    });
  }
  return {
      hn::ReduceMin(kFloats, hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3]))),
      hn::ReduceMax(kFloats, hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3])))};
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void findDynamicScale(const Tensor& in, float* scaleAndZero, const Threads& threads) {
  const LoopNest nest({&in, 1});
  Bounds all{0, 0};
  std::mutex mutex;
  nest.forBlocks(1 << 14, 1 << 14, threads, [&](const LoopNest::Block& block, const auto&) {
    const Bounds own = GRAFT_SIMD_DISPATCH(rangeOf)(
        {static_cast<float*>(block.at[0]), nest.strides[0][-2]}, block.rows, block.length);
    const std::scoped_lock lock(mutex);
    all = {std::min(all.low, own.low), std::max(all.high, own.high)};
  });
  scaleAndZero[0] = all.low == all.high ? 1 : (all.high - all.low) / 255;
  scaleAndZero[1] = std::nearbyint(ops::confine(-all.low / scaleAndZero[0], 0, 255));
}

}  // namespace graft::engine::cpu
#endif
