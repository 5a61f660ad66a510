#include "engine/cpu/kernels/elementwise.h"

#include "engine/cpu/kernels/nest.h"
#include "ops/common/layout.h"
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
      return madd(a, b, c);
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

// Two or three planes into dense pixels: a channel shuffle, or a picture. Returns how many it did.
int64_t weave(const float* from, int64_t stride, int64_t planes, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vec first = Whole::load(from + i);
    const Vec second = Whole::load(from + stride + i);
    if (planes == 2) {
      hn::StoreInterleaved2(first, second, kFloats, to + 2 * i);
    } else {
      hn::StoreInterleaved3(first, second, Whole::load(from + 2 * stride + i), kFloats, to + 3 * i);
    }
  }
  return i;
}

void copyBlock(const Nest& nest, Nest::Pointers at, int64_t rows, int64_t length) {
  const int64_t toRow = nest.strides[0][-2];
  const int64_t toStep = nest.strides[0][-1];
  const int64_t fromRow = nest.strides[1][-2];
  const int64_t fromStep = nest.strides[1][-1];
  if (toStep == 1 && (fromStep == 1 || fromStep == 0)) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = at[1] + row * fromRow;
      forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
        lanes.store(fromStep == 1 ? lanes.load(from + i) : splat(*from), at[0] + row * toRow + i);
      });
    }
    return;
  }
  int64_t firstRow = 0;
  int64_t first = 0;
  if (toStep == 1 && fromRow == 1) {
    if (toRow == length && (length == 2 || length == 3)) {
      firstRow = weave(at[1], fromStep, length, rows, at[0]);
    } else if (rows >= 4 && length >= 4) {
      first = length / 4 * 4;
      ops::interleave({at[1], first, fromStep}, rows, at[0], toRow, first);
    }
  }
  for (int64_t row = firstRow; first < length && row < rows; ++row) {
    for (int64_t i = first; i < length; ++i) {
      at[0][row * toRow + i * toStep] = at[1][row * fromRow + i * fromStep];
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {
namespace {

// The floats of a block, which the first cache holds with its inputs.
constexpr int64_t kBlock = 2048;

// Calls body(pointers, rows, length) on blocks of the last two axes.
template <class Body>
void forBlocks(const Nest& nest, int64_t longest, const Threads& threads, const Body& body) {
  const int64_t rows = nest.dims[-2];
  const int64_t length = nest.dims[-1];
  const int64_t width = std::min(length, longest);
  const int64_t height = std::min(rows, kBlock / width);
  const int64_t across = ceilDiv(length, width);
  const int64_t blocks = ceilDiv(rows, height) * across;
  const int64_t outer = nest.dims.count() / (rows * length);
  threads.split(outer * blocks, width * height / 2 + 50, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item % blocks / across * height;
      const int64_t column = item % across * width;
      Nest::Pointers at = nest.at(item / blocks, nest.dims.rank() - 2);
      for (size_t t = 0; t < nest.count; ++t) {
        at[t] += row * nest.strides[t][-2] + column * nest.strides[t][-1];
      }
      body(at, std::min(height, rows - row), std::min(width, length - column));
    }
  });
}

}  // namespace

void combine(Operation operation, const Epilogue& epilogue, std::span<const Tensor> tensors,
             const Threads& threads) {
  const Nest nest(tensors);
  forBlocks(nest, kBlock, threads, [&](const Nest::Pointers& at, int64_t rows, int64_t length) {
    const Rows out{at[0], nest.strides[0][-2]};
    if (operation == Operation::kTake) {
      return finish(epilogue, {at[1], nest.strides[1][-2]}, {}, out, rows, length);
    }
    GRAFT_SIMD_DISPATCH(combineBlock)(operation, nest, at, rows, length);
    finish(epilogue, out, {}, out, rows, length);
  });
}

// Where the source is dense along another axis, the blocks are square and are transposed.
void copy(std::span<const Tensor> tensors, const Threads& threads) {
  Nest nest(tensors);
  const Dims& source = nest.strides[1];
  const int64_t dense = std::ranges::find(source, 1) - source.begin();
  const bool across =
      source[-1] != 1 && source[-1] != 0 && dense < source.rank() && nest.dims[dense] > 1;
  if (across) nest.makeRows(dense);
  forBlocks(nest, across ? 64 : kBlock, threads,
            [&](const Nest::Pointers& at, int64_t rows, int64_t length) {
              GRAFT_SIMD_DISPATCH(copyBlock)(nest, at, rows, length);
            });
}

}  // namespace graft::engine::cpu
#endif
