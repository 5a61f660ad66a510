#include "engine/cpu/kernels/lines.h"

#include "engine/cpu/kernels/bands.h"
#include "engine/cpu/kernels/nest.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/lines.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Long sums go in stretches of this many vectors, which keeps their error small.
constexpr int64_t kStretch = 256;

// One dense line. Its lanes are combined at the end.
struct Along {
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
struct Across {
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
  for (int64_t first = 0; first < line.vectors(); first += kStretch) {
    Vec part = splat(0);
    line.each(first, kStretch, [&](const float* from, int64_t at, auto lanes) HWY_ATTR {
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
HWY_INLINE void softmax(const Line& line) {
  const Vec best = largestOf(line);
  const Vec sum = sumOf(line, [&](Vec x, int64_t at, auto lanes) HWY_ATTR {
    const Vec below = hn::Sub(x, best);
    // What would be subnormal becomes 0: it would slow a product that follows.
    const Vec power = hn::IfThenElseZero(hn::Ge(below, splat(-70)), expWithin(below));
    const Vec value = hn::IfThenElse(hn::IsNaN(below), below, power);
    lanes.store(value, line.to + at);
    return value;
  });
  const Vec share = hn::Div(splat(1), sum);
  line.each(0, line.vectors(), [&](const float*, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(lanes.load(line.to + at), share), line.to + at);
  });
}

template <class Line>
HWY_INLINE void apply(LineOperation operation, float epsilon, const Line& line) {
  if (operation == LineOperation::kSoftmax) return softmax(line);
  if (operation == LineOperation::kMax) return line.give(largestOf(line));
  const Vec length = splat(static_cast<float>(line.length));
  const Vec sum = sumOf(line, [](Vec x, int64_t, auto) HWY_ATTR { return x; });
  if (operation == LineOperation::kSum) return line.give(sum);
  const Vec mean = hn::Div(sum, length);
  if (operation == LineOperation::kMean) return line.give(mean);
  const Vec squares = sumOf(line, [&](Vec x, int64_t, auto) HWY_ATTR {
    return hn::Mul(hn::Sub(x, mean), hn::Sub(x, mean));
  });
  const Vec scale = hn::Div(splat(1), hn::Sqrt(hn::Add(hn::Div(squares, length), splat(epsilon))));
  line.each(0, line.vectors(), [&](const float* from, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(hn::Sub(lanes.load(from), mean), scale), line.to + at);
  });
}

// Pooling over a large map reads it once, pixel after pixel.
void sumAcross(const Across<Whole>& line, int64_t count, float divisor) {
  constexpr int64_t kMost = 1024;
  for (int64_t done = 0; done < count; done += kMost) {
    const int64_t width = std::min(kMost, count - done);
    std::array<Vec, kMost / kLanes> sums;
    std::array<Vec, kMost / kLanes> parts;
    std::fill_n(sums.begin(), ceilDiv(width, kLanes), splat(0));
    for (int64_t first = 0; first < line.length; first += kStretch) {
      std::fill_n(parts.begin(), ceilDiv(width, kLanes), splat(0));
      const int64_t last = std::min(first + kStretch, line.length);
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
void applyToLines(LineOperation operation, float epsilon, const Nest& nest, Nest::Pointers at,
                  int64_t count, std::array<int64_t, 3> steps) {
  const auto [length, fromStride, toStride] = steps;
  if (fromStride == 1) {
    const int64_t fromStep = nest.strides[0][-1];
    const int64_t toStep = nest.strides[1][-1];
    for (int64_t i = 0; i < count; ++i) {
      apply(operation, epsilon, Along{at[0] + i * fromStep, at[1] + i * toStep, length});
    }
  } else if (operation == LineOperation::kSum || operation == LineOperation::kMean) {
    sumAcross({at[0], at[1], length, fromStride}, count,
              operation == LineOperation::kSum ? 1 : static_cast<float>(length));
  } else {
    forVectors(count, [&]<class Lanes>(int64_t i, Lanes lanes) HWY_ATTR {
      apply(operation, epsilon,
            Across<Lanes>{at[0] + i, at[1] + i, steps[0], steps[1], steps[2], lanes});
    });
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void alongLines(LineOperation operation, float epsilon, const Tensor& out, const Tensor& in,
                const Threads& threads) {
  const int64_t kept = in.dims.rank() - 1;
  const int64_t length = in.dims[-1];
  const std::array<int64_t, 3> steps = {length, length == 1 ? 1 : in.strides[-1], out.strides[-1]};
  const Nest nest(std::array{Tensor{in.data, in.dims.part(0, kept), in.strides.part(0, kept)},
                             Tensor{out.data, in.dims.part(0, kept), out.strides.part(0, kept)}});
  const int64_t lines = nest.dims[-1];
  const int64_t grain = steps[1] == 1 ? 1 : 32;
  const int64_t across = ceilDiv(lines, grain);
  const int64_t cycles = (operation >= LineOperation::kSoftmax ? 2 : 1) * grain * length / 4 + 20;
  threads.split(nest.dims.count() / lines * across, cycles, [&](int64_t begin, int64_t end) {
    for (Bands bands(begin, end, across); const auto band = bands.next();) {
      const auto [outer, first, last] = *band;
      Nest::Pointers at = nest.at(outer, nest.dims.rank() - 1);
      for (size_t t = 0; t < 2; ++t) at[t] += first * grain * nest.strides[t][-1];
      GRAFT_SIMD_DISPATCH(applyToLines)(operation, epsilon, nest, at,
                                        std::min(last * grain, lines) - first * grain, steps);
    }
  });
}

}  // namespace graft::engine::cpu
#endif
