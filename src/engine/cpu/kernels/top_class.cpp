#include "engine/cpu/kernels/top_class.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/top_class.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

void updateRow(int64_t first, const float* logits, int64_t count, float* state) {
  Vec best = splat(-INFINITY);
  forVectors(count, [&](int64_t i, auto lanes) HWY_ATTR {
    best = hn::Max(lanes.keep(lanes.load(logits + i), -INFINITY), best);
  });
  if (const float max = hn::ReduceMax(kFloats, best); max > state[kTopLogit]) {
    const int64_t index = std::find(logits, logits + count, max) - logits;
    state[kTopTotal] *= hn::GetLane(softmaxExp(splat(state[kTopLogit] - max)));
    state[kTopLogit] = max;
    state[kTopIndex] = static_cast<float>(first + index);
  }
  const Vec max = splat(state[kTopLogit] == -INFINITY ? 0 : state[kTopLogit]);
  Vec total = splat(0);
  forVectors(count, [&](int64_t i, auto lanes) HWY_ATTR {
    total = hn::Add(total, lanes.keep(softmaxExp(hn::Sub(lanes.load(logits + i), max)), 0));
  });
  state[kTopTotal] += hn::ReduceSum(kFloats, total);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void updateTopClass(int64_t first, const Tensor& after, const Tensor& logits, const Tensor& before,
                    const Threads& threads) {
  static constexpr std::array<float, kTopClassFields> kEmpty = {-INFINITY, 0, 0};
  const auto update = GRAFT_SIMD_DISPATCH(updateRow);
  threads.split(logits.dims[0], logits.dims[1] / 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* state = after.floats() + row * kTopClassFields;
      std::copy_n(first == 0 ? kEmpty.data() : before.floats() + row * kTopClassFields,
                  kTopClassFields, state);
      update(first, logits.floats() + row * logits.strides[0], logits.dims[1], state);
    }
  });
}

}  // namespace graft::engine::cpu
#endif
