#include "engine/cpu/kernels/elementwise.h"

#include "engine/cpu/kernels/loop_nest.h"
#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/prefetch.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Rows of each tensor. One that is not dense repeats a number along each row.
struct Block {
  LoopNest::FloatPointers at;
  std::array<int64_t, LoopNest::kMaxTensors> steps{};
  std::array<bool, LoopNest::kMaxTensors> dense{};
  int64_t rows;
  int64_t length;
};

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
      return hn::IfThenElse(hn::IsNaN(a), a, atMost(b, a));
    case Operation::kMax:
      return hn::IfThenElse(hn::IsNaN(a), a, atLeast(b, a));
    case Operation::kPRelu:
      return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    default:
      return hn::Add(hn::Mul(a, b), c);
  }
}

template <Operation kOperation>
void combineWith(const Block& block) {
  const LoopNest::FloatPointers at = block.at;
  const auto steps = block.steps;
  const auto dense = block.dense;
  const int64_t rows = block.rows;
  const int64_t length = block.length;
  constexpr size_t kInputs = kOperation == Operation::kMulAdd ? 3 : 2;
  for (int64_t row = 0; row < rows; ++row) {
    forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
      // The output may be a slice of a Concat, whose stride the hardware prefetcher misses.
      if (rows > 1) {
        prefetchL2(reinterpret_cast<uintptr_t>(at[0]) + 4 * ((row + 16) * steps[0] + i));
      }
      const auto input = [&](size_t t) HWY_ATTR {
        return dense[t] ? lanes.load(at[t] + row * steps[t] + i) : splat(at[t][row * steps[t]]);
      };
      lanes.store(operate<kOperation>(input(1), input(2), input(kInputs)),
                  at[0] + row * steps[0] + i);
    });
  }
}

void combineBlock(Operation operation, const Block& block) {
  static constexpr std::array kTable = {
      combineWith<Operation::kAdd>,   combineWith<Operation::kSub>,   combineWith<Operation::kMul>,
      combineWith<Operation::kDiv>,   combineWith<Operation::kMin>,   combineWith<Operation::kMax>,
      combineWith<Operation::kPRelu>, combineWith<Operation::kMulAdd>};
  kTable[static_cast<size_t>(operation) - 1](block);
}

void finishBlock(Operation operation, const Epilogue& epilogue, const Block& block) {
  const size_t source = operation == Operation::kIdentity ? 1 : 0;
  if (source == 0) combineBlock(operation, block);
  applyEpilogue(epilogue, {block.at[source], block.steps[source]}, {},
                {block.at[0], block.steps[0]}, block.rows, block.length);
}

// Copies a tensor's rows into one dense row.
void gatherRows(const Block& block, size_t tensor, float* to) {
  const int64_t step = block.steps[tensor];
  const int64_t length = block.length;
  // A row that repeats is doubled.
  const int64_t rows = step == 0 ? 1 : block.rows;
  for (int64_t i = 0; i < length; ++i) {
    const float* from = block.at[tensor] + (block.dense[tensor] ? i : 0);
    for (int64_t r = 0; r < rows; ++r) to[r * length + i] = from[r * step];
  }
  for (int64_t done = rows * length, all = block.rows * length; done < all; done *= 2) {
    std::copy_n(to, std::min(done, all - done), to + done);
  }
}

// Short rows are flattened into one: always if they are as short as a box's two coordinates, and
// otherwise if only a broadcast row, such as a number per channel, must be repeated.
void runBlock(Operation operation, const Epilogue& epilogue, const LoopNest& nest,
              const LoopNest::Block& part) {
  const LoopNest::FloatPointers at = LoopNest::floats(part.at);
  const int64_t rows = part.rows;
  const int64_t length = part.length;
  Block block{.at = at, .rows = rows, .length = length};
  for (size_t t = 0; t < nest.count; ++t) {
    block.steps[t] = nest.strides[t][-2];
    block.dense[t] = nest.strides[t][-1] != 0;
  }
  const auto isOneRow = [&](size_t t) { return block.dense[t] && block.steps[t] == length; };
  bool repeats = rows > 8 && length < 4 * kLanes && length % kLanes != 0;
  for (size_t t = 0; t < nest.count; ++t) repeats &= isOneRow(t) || block.steps[t] == 0;
  if (length > 4 && !repeats) return finishBlock(operation, epilogue, block);
  Block row{.rows = 1, .length = rows * length};
  auto* data = scratch<float>(Slot::kInputs, std::ssize(at) * row.length);
  for (size_t t = 0; t < nest.count; ++t, data += row.length) {
    row.at[t] = isOneRow(t) ? at[t] : data;
    row.dense[t] = true;
    if (t > 0 && !isOneRow(t)) gatherRows(block, t, data);
  }
  finishBlock(operation, epilogue, row);
  if (isOneRow(0)) return;
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t r = 0, step = block.steps[0]; r < rows; ++r) {
      at[0][r * step + i] = row.at[0][r * length + i];
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void combine(Operation operation, const Epilogue& epilogue, std::span<const Tensor> tensors,
             const Threads& threads) {
  constexpr int64_t kBlock = 2048;  // floats, which L1 holds with their inputs
  const LoopNest nest(tensors);
  nest.forBlocks(kBlock, kBlock, threads,
                 [&](const LoopNest::Block& block, const LoopNest::Block& /*next*/) {
                   GRAFT_SIMD_DISPATCH(runBlock)(operation, epilogue, nest, block);
                 });
}

}  // namespace graft::engine::cpu
#endif
