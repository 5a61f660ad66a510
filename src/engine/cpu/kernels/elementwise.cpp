#include "engine/cpu/kernels/elementwise.h"

#include "engine/cpu/kernels/nest.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

template <Operation kOperation>
HWY_INLINE Vec operate(Vec a, Vec b, Vec c) {
  switch (kOperation) {
    case Operation::kAdd:
      return hn::Add(a, b);
    case Operation::kSub:
      return hn::Sub(a, b);
    case Operation::kMul:
      return hn::Mul(a, b);
    case Operation::kDiv:
      return hn::Div(a, b);
    case Operation::kMin:
      return hn::IfThenElse(hn::IsNaN(a), a, hn::Min(a, b));
    case Operation::kMax:
      return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b));
    case Operation::kPRelu:
      return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    default:
      return hn::Add(hn::Mul(a, b), c);
  }
}

template <Operation kOperation>
void combineWith(const Nest& nest, Nest::Pointers at, int64_t rows, int64_t length) {
  constexpr size_t kInputs = kOperation == Operation::kMulAdd ? 3 : 2;
  std::array<int64_t, kInputs + 1> steps;
  std::array<bool, kInputs + 1> dense;
  for (size_t t = 0; t <= kInputs; ++t) {
    steps[t] = nest.strides[t][-2];
    dense[t] = nest.strides[t][-1] != 0;
  }
  for (int64_t row = 0; row < rows; ++row) {
    forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
      const auto input = [&](size_t t) HWY_ATTR {
        return dense[t] ? lanes.load(at[t] + row * steps[t] + i) : splat(at[t][row * steps[t]]);
      };
      lanes.store(operate<kOperation>(input(1), input(2), input(kInputs)),
                  at[0] + row * steps[0] + i);
    });
  }
}

void combineBlock(Operation operation, const Nest& nest, Nest::Pointers at, int64_t rows,
                  int64_t length) {
  static constexpr std::array kTable = {
      combineWith<Operation::kAdd>,   combineWith<Operation::kSub>,   combineWith<Operation::kMul>,
      combineWith<Operation::kDiv>,   combineWith<Operation::kMin>,   combineWith<Operation::kMax>,
      combineWith<Operation::kPRelu>, combineWith<Operation::kMulAdd>};
  kTable[static_cast<size_t>(operation) - 1](nest, at, rows, length);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void combine(Operation operation, const Epilogue& epilogue, std::span<const Tensor> tensors,
             const Threads& threads) {
  constexpr int64_t kBlock = 2048;  // floats, which the first cache holds with their inputs
  const Nest nest(tensors);
  nest.forBlocks(kBlock, kBlock, threads,
                 [&](const Nest::Pointers& at, int64_t rows, int64_t length) {
                   const Rows out{at[0], nest.strides[0][-2]};
                   if (operation == Operation::kTake) {
                     return finish(epilogue, {at[1], nest.strides[1][-2]}, {}, out, rows, length);
                   }
                   GRAFT_SIMD_DISPATCH(combineBlock)(operation, nest, at, rows, length);
                   finish(epilogue, out, {}, out, rows, length);
                 });
}

}  // namespace graft::engine::cpu
#endif
