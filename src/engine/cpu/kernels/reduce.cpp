#include "engine/cpu/kernels/reduce.h"

#include "engine/cpu/kernels/loop_nest.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

// After highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Long sums are accumulated in blocks of this many vectors, which keeps their error small.
constexpr int64_t kSumBlock = 256;

// One dense line. Its lanes are combined at the end.
struct DenseLine {
  const float* from;
  float* to;
  int64_t length;

  int64_t vectors() const { return ceilDiv(length, kLanes); }
  template <class Body>
  HWY_INLINE void each(int64_t first, int64_t count, const Body& body) const {
    forVectors(std::min(count * kLanes, length - first * kLanes),
               [&](int64_t i, auto lanes)
                   HWY_ATTR { body(from + first * kLanes + i, first * kLanes + i, lanes); });
  }
  static HWY_INLINE Vec total(Vec v) { return hn::SumOfLanes(kFloats, v); }
  static HWY_INLINE Vec largest(Vec v) { return hn::MaxOfLanes(kFloats, v); }
  HWY_INLINE void give(Vec v) const { *to = hn::GetLane(v); }
};

// A line in each lane.
template <class Lanes>
struct StridedLines {
  const float* from;
  float* to;
  int64_t length;
  int64_t fromStride;
  int64_t toStride;
  Lanes lanes;

  int64_t vectors() const { return length; }
  template <class Body>
  HWY_INLINE void each(int64_t first, int64_t count, const Body& body) const {
    const int64_t last = std::min(first + count, length);
    for (int64_t i = first; i < last; ++i) body(from + i * fromStride, i * toStride, lanes);
  }
  static HWY_INLINE Vec total(Vec v) { return v; }
  static HWY_INLINE Vec largest(Vec v) { return v; }
  HWY_INLINE void give(Vec v) const { lanes.store(v, to); }
};

template <class Line, class Term>
HWY_INLINE Vec sumOf(const Line& line, const Term& term) {
  Vec sum = splat(0);
  for (int64_t first = 0; first < line.vectors(); first += kSumBlock) {
    Vec part = splat(0);
    line.each(first, kSumBlock, [&](const float* from, int64_t at, auto lanes) HWY_ATTR {
      part = hn::Add(part, lanes.keep(term(lanes.load(from), at, lanes), 0));
    });
    sum = hn::Add(sum, part);
  }
  return Line::total(sum);
}

template <class Line>
HWY_INLINE Vec largestOf(const Line& line) {
  Vec best = splat(-INFINITY);
  line.each(0, line.vectors(), [&](const float* from, int64_t, auto lanes) HWY_ATTR {
    best = hn::Max(lanes.keep(lanes.load(from), -INFINITY), best);
  });
  return Line::largest(best);
}

template <class Line>
HWY_INLINE Vec smallestOf(const Line& line) {
  Vec best = splat(INFINITY);
  line.each(0, line.vectors(), [&](const float* from, int64_t, auto lanes) HWY_ATTR {
    best = hn::Min(lanes.keep(lanes.load(from), INFINITY), best);
  });
  return hn::Neg(Line::largest(hn::Neg(best)));
}

template <class Line>
HWY_INLINE void softmax(const Line& line, bool nanToZero) {
  const Vec best = largestOf(line);
  const Vec sum = sumOf(line, [&](Vec x, int64_t at, auto lanes) HWY_ATTR {
    const Vec value = softmaxExp(hn::Sub(x, best));
    lanes.store(value, line.to + at);
    return value;
  });
  const Vec share = hn::Div(splat(1), sum);
  const auto zero = hn::And(hn::IsNaN(share), hn::SetMask(kFloats, nanToZero));
  line.each(0, line.vectors(), [&](const float*, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::IfThenZeroElse(zero, hn::Mul(lanes.load(line.to + at), share)), line.to + at);
  });
}

template <class Line>
HWY_INLINE void logSoftmax(const Line& line) {
  const Vec best = largestOf(line);
  const Vec sum =
      sumOf(line, [&](Vec x, int64_t, auto) HWY_ATTR { return softmaxExp(hn::Sub(x, best)); });
  const Vec log = hn::IfThenElse(hn::IsNaN(sum), sum, hn::Log(kFloats, sum));
  line.each(0, line.vectors(), [&](const float* from, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::Sub(hn::Sub(lanes.load(from), best), log), line.to + at);
  });
}

template <class Line>
HWY_INLINE void apply(Reduction operation, float epsilon, const Line& line) {
  if (operation == Reduction::kSoftmax) return softmax(line, /*nanToZero=*/false);
  if (operation == Reduction::kSoftmaxOrZero) return softmax(line, /*nanToZero=*/true);
  if (operation == Reduction::kLogSoftmax) return logSoftmax(line);
  if (operation == Reduction::kMax) return line.give(largestOf(line));
  if (operation == Reduction::kMin) return line.give(smallestOf(line));
  const Vec length = splat(static_cast<float>(line.length));
  const Vec sum = sumOf(line, [](Vec x, int64_t, auto) HWY_ATTR { return x; });
  if (operation == Reduction::kSum) return line.give(sum);
  const Vec mean = hn::Div(sum, length);
  if (operation == Reduction::kMean) return line.give(mean);
  const Vec squares = sumOf(line, [&](Vec x, int64_t, auto) HWY_ATTR {
    return hn::Mul(hn::Sub(x, mean), hn::Sub(x, mean));
  });
  const Vec scale = hn::Div(splat(1), hn::Sqrt(hn::Add(hn::Div(squares, length), splat(epsilon))));
  line.each(0, line.vectors(), [&](const float* from, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(hn::Sub(lanes.load(from), mean), scale), line.to + at);
  });
}

// Pooling over a large map reads it once, pixel after pixel.
void sumColumns(const StridedLines<FullVector>& line, int64_t count, float divisor) {
  constexpr int64_t kLimit = 1024;
  for (int64_t done = 0; done < count; done += kLimit) {
    const int64_t width = std::min(kLimit, count - done);
    std::array<Vec, kLimit / kLanes> sums;
    std::array<Vec, kLimit / kLanes> parts;
    std::fill_n(sums.begin(), ceilDiv(width, kLanes), splat(0));
    for (int64_t first = 0; first < line.length; first += kSumBlock) {
      std::fill_n(parts.begin(), ceilDiv(width, kLanes), splat(0));
      const int64_t last = std::min(first + kSumBlock, line.length);
      for (int64_t row = first; row < last; row += 8) {
        const int64_t rows = std::min<int64_t>(8, last - row);
        forVectors(width, [&](int64_t i, auto lanes) HWY_ATTR {
          const float* from = line.from + row * line.fromStride + done + i;
          Vec sum = lanes.load(from);
          for (int64_t r = 1; r < rows; ++r) {
            sum = hn::Add(sum, lanes.load(from + r * line.fromStride));
          }
          parts[i / kLanes] = hn::Add(parts[i / kLanes], sum);
        });
      }
      for (int64_t v = 0; v * kLanes < width; ++v) sums[v] = hn::Add(sums[v], parts[v]);
    }
    forVectors(width, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::Div(sums[i / kLanes], splat(divisor)), line.to + done + i);
    });
  }
}

// `count` lines that follow each other on the nest's last axis. `steps` has the length of a line,
// and its strides in the input and the output.
void applyToLines(Reduction operation, float epsilon, const LoopNest& nest,
                  LoopNest::FloatPointers at, int64_t count, std::array<int64_t, 3> steps) {
  const auto [length, fromStride, toStride] = steps;
  if (fromStride == 1) {
    const int64_t fromStep = nest.strides[0][-1];
    const int64_t toStep = nest.strides[1][-1];
    for (int64_t i = 0; i < count; ++i) {
      apply(operation, epsilon, DenseLine{at[0] + i * fromStep, at[1] + i * toStep, length});
    }
  } else if (operation == Reduction::kSum || operation == Reduction::kMean) {
    sumColumns({at[0], at[1], length, fromStride}, count,
               operation == Reduction::kSum ? 1 : static_cast<float>(length));
  } else {
    forVectors(count, [&]<class Lanes>(int64_t i, Lanes lanes) HWY_ATTR {
      apply(operation, epsilon,
            StridedLines<Lanes>{at[0] + i, at[1] + i, steps[0], steps[1], steps[2], lanes});
    });
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void reduceLastAxis(Reduction operation, float epsilon, const Tensor& out, const Tensor& in,
                    const Threads& threads) {
  const int64_t kept = in.dims.rank() - 1;
  const int64_t length = in.dims[-1];
  const std::array<int64_t, 3> steps = {length, length == 1 ? 1 : in.strides[-1], out.strides[-1]};
  const LoopNest nest(
      std::array{Tensor{in.data, kFloat32, in.dims.part(0, kept), in.strides.part(0, kept)},
                 Tensor{out.data, kFloat32, in.dims.part(0, kept), out.strides.part(0, kept)}});
  const int64_t lines = nest.dims[-1];
  const int64_t grain = steps[1] == 1 ? 1 : 32;
  const int64_t across = ceilDiv(lines, grain);
  const int64_t cycles = (operation >= Reduction::kSoftmax ? 2 : 1) * grain * length / 4 + 20;
  threads.split(nest.dims.count() / lines * across, cycles, [&](int64_t begin, int64_t end) {
    for (RowRanges bands(begin, end, across); const auto band = bands.next();) {
      const auto [outer, first, last] = *band;
      LoopNest::FloatPointers at = LoopNest::floats(nest.at(outer, nest.dims.rank() - 1));
      for (size_t t = 0; t < 2; ++t) at[t] += first * grain * nest.strides[t][-1];
      GRAFT_SIMD_DISPATCH(applyToLines)(operation, epsilon, nest, at,
                                        std::min(last * grain, lines) - first * grain, steps);
    }
  });
}

}  // namespace graft::engine::cpu
#endif
