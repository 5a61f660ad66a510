// Convolutions in which each channel has a filter of its own. Small groups are summed in the same
// way, in several turns: in turn t, lane i takes the input of lane i ^ t.
#include "engine/cpu/kernels/convolve.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// The outputs of a row that are summed at a time: 8, or 7 where that wastes less.
int64_t runFor(int64_t outputs) { return roundUp(outputs, 7) < roundUp(outputs, 8) ? 7 : 8; }

// One row of outputs. Its inputs are given by pointers, which in the padding lead to zeros.
struct Row {
  /// Of the first input row that is no padding, from the padding's left edge on.
  const float* const* pixels;
  int64_t pixelStep;
  int64_t inputRows;
  const float* taps;
  int64_t tapStride;
  const float* bias;
  int64_t channels;
  int64_t turns;
  Slide x;
  Quick quick;
  Rows out;
};

// Loads with the lanes in the order of one turn.
template <class Lanes>
struct Turned {
  HWY_INLINE Vec load(const float* from) const {
    return hn::TableLookupLanes(lanes.load(from), order);
  }

  Lanes lanes;
  decltype(hn::SetTableIndices(kFloats, std::declval<const int32_t*>())) order;
};

template <class Lanes>
HWY_INLINE Turned<Lanes> turned(Lanes lanes, int64_t turn) {
  const hn::RebindToSigned<decltype(kFloats)> ints;
  const auto order = hn::Xor(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(turn)));
  return {lanes, hn::IndicesFromVec(kFloats, order)};
}

// With kTaps known, each input is loaded once for all the outputs that it serves.
template <int kTaps, int kStride, int kRun, class Lanes>
HWY_INLINE void addRow(const Row& row, const float* const* pixels, const float* taps,
                       int64_t channel, Lanes lanes, std::array<Vec, kRun>& sums) {
  if constexpr (kTaps == 0) {
    for (int64_t tap = 0; tap < row.x.taps; ++tap, pixels += row.x.dilation) {
      const Vec weight = Whole::load(taps + tap * row.tapStride);
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kRun; ++i) {
        sums[i] = madd(lanes.load(pixels[i * row.x.stride] + channel), weight, sums[i]);
      }
    }
  } else {
    std::array<Vec, kTaps> weights;
    HWY_UNROLL(7)
    for (int tap = 0; tap < kTaps; ++tap) weights[tap] = Whole::load(taps + tap * row.tapStride);
    HWY_UNROLL(24)
    for (int column = 0; column < (kRun - 1) * kStride + kTaps; ++column) {
      const Vec input = lanes.load(pixels[column] + channel);
      HWY_UNROLL(7)
      for (int tap = 0; tap < kTaps; ++tap) {
        const int at = column - tap;
        if (at >= 0 && at % kStride == 0 && at / kStride < kRun) {
          sums[at / kStride] = madd(input, weights[tap], sums[at / kStride]);
        }
      }
    }
  }
}

template <int kTaps, int kStride, int kRun, bool kGroups = false>
void convolveRow(const Row& given, Fetchers* next) {
  const Row row = given;
  for (int64_t first = 0; first < row.x.outputs; first += kRun) {
    const int64_t count = row.x.outputs - first;
    forVectors(row.channels, [&]<class Lanes>(int64_t channel, Lanes lanes) HWY_ATTR {
      if (next != nullptr) next->step();
      std::array<Vec, kRun> sums;
      sums.fill(Whole::load(row.bias + channel));
      const float* const* pixels = row.pixels + first * row.x.stride;
      const float* taps = row.taps + channel;
      constexpr int kKnown = std::is_same_v<Lanes, Whole> ? kTaps : 0;
      const int64_t each = row.x.taps * row.tapStride;
      for (int64_t y = 0; y < row.inputRows; ++y, pixels += row.pixelStep) {
        addRow<kKnown, kStride, kRun>(row, pixels, taps, channel, lanes, sums);
        taps += each;
        if constexpr (kGroups) {
          for (int64_t turn = 1; turn < row.turns; ++turn, taps += each) {
            addRow<kKnown, kStride, kRun>(row, pixels, taps, channel, turned(lanes, turn), sums);
          }
        }
      }
      applyQuick(row.quick, sums);
      float* out = row.out.data + first * row.out.stride + channel;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kRun; ++i) {
        if (i < count) lanes.store(sums[i], out + i * row.out.stride);
      }
    });
  }
}

template <int kRun>
auto kernelFor(const Slide& x, int64_t turns) {
  if (turns > 1) {
    if (x.dilation > 1 || x.stride > 2 || x.taps != 3) return convolveRow<0, 1, kRun, true>;
    return x.stride == 1 ? convolveRow<3, 1, kRun, true> : convolveRow<3, 2, kRun, true>;
  }
  if (x.dilation == 1 && x.stride <= 2) {
    if (x.taps == 3) return x.stride == 1 ? convolveRow<3, 1, kRun> : convolveRow<3, 2, kRun>;
    if (x.taps == 5) return x.stride == 1 ? convolveRow<5, 1, kRun> : convolveRow<5, 2, kRun>;
    if (x.taps == 7 && x.stride == 1) return convolveRow<7, 1, kRun>;
  }
  return convolveRow<0, 1, kRun>;
}

// The rows are counted through all images.
void convolveRows(const Convolution& c, const float* taps, int64_t turns, int64_t begin,
                  int64_t end) {
  constexpr int64_t kBand = 16;
  const Images in = c.in;
  const auto [y, x] = c.window;
  const int64_t run = runFor(x.outputs);
  const int64_t columns = (roundUp(x.outputs, run) - 1) * x.stride + x.reach();
  const int64_t tapStride = roundUp(in.channels, kLanes);
  const float* padding = zeros(in.channels);
  const auto kernel = run == 7 ? kernelFor<7>(x, turns) : kernelFor<8>(x, turns);
  while (begin < end) {
    const int64_t image = begin / y.outputs;
    const int64_t first = begin % y.outputs;
    const int64_t last = std::min({y.outputs, first + kBand, first + end - begin});
    const auto [top, bottom] = y.inputsOf(first, last, in.height);
    const auto pixels = scratch<const float*>(Slot::kPointers, (bottom - top) * columns);
    for (int64_t row = top; row < bottom; ++row) {
      const float** line = pixels + (row - top) * columns;
      const int64_t inside = std::clamp<int64_t>(columns - x.before, 0, in.width);
      std::fill_n(line, std::min(x.before, columns), padding);
      for (int64_t i = 0; i < inside; ++i) line[x.before + i] = in.at(image, row, i);
      std::fill(line + std::min(x.before + inside, columns), line + columns, padding);
    }
    for (int64_t row = first; row < last; ++row, ++begin) {
      Fetchers next(ceilDiv(x.outputs, run) * ceilDiv(in.channels, kLanes));
      if (c.isLarge(in.channels)) {
        next.add(in, image, (y.input(row) + y.reach()) * in.width, y.stride * in.width);
      }
      const auto [low, high] = y.tapsWithin(row, 0, in.height);
      kernel({.pixels = low < high ? pixels + (y.input(row, low) - top) * columns : pixels,
              .pixelStep = y.dilation * columns,
              .inputRows = high - low,
              .taps = taps + low * turns * x.taps * tapStride,
              .tapStride = tapStride,
              .bias = c.bias,
              .channels = in.channels,
              .turns = turns,
              .x = x,
              .quick = c.out.quick,
              .out = c.out.rows.from(begin * x.outputs, 0)},
             next.ifAny());
      c.out.complete(begin * x.outputs, x.outputs, 0, in.channels);
    }
  }
}

// Calls visit(tap, input) for the inputs that reach an output of a transposed convolution.
template <class Visit>
HWY_INLINE void forSources(const Slide& s, int64_t output, int64_t size, const Visit& visit) {
  const int64_t place = output + s.before;
  for (int64_t input = std::min(place / s.stride, size - 1); input >= 0; --input) {
    const int64_t gap = place - input * s.stride;
    if (gap >= s.reach()) break;
    if (s.dilation == 1) {
      visit(gap, input);
    } else if (gap % s.dilation == 0) {
      visit(gap / s.dilation, input);
    }
  }
}

// The rows are counted through all images.
void spreadRow(const Convolution& c, const float* taps, int64_t row) {
  struct Term {
    const float* pixel;
    const float* weights;
  };
  const Images in = c.in;
  const Window w = c.window;
  const int64_t tapStride = roundUp(in.channels, kLanes);
  Term* const lines = scratch<Term>(Slot::kPointers, w.y.taps + w.taps());
  Term* terms = lines;
  forSources(w.y, row % w.y.outputs, in.height, [&](int64_t tap, int64_t y) {
    *terms++ = {in.at(row / w.y.outputs, y, 0), taps + tap * w.x.taps * tapStride};
  });
  for (int64_t output = 0; output < w.x.outputs; ++output) {
    Term* end = terms;
    forSources(w.x, output, in.width, [&](int64_t tap, int64_t x) {
      for (const Term& line : std::span(lines, terms)) {
        *end++ = {line.pixel + x * in.pixelStride, line.weights + tap * tapStride};
      }
    });
    float* out = c.out.rows.from(row * w.x.outputs + output, 0).data;
    forVectors(in.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      Vec sum = Whole::load(c.bias + channel);
      for (const Term& term : std::span(terms, end)) {
        sum = madd(lanes.load(term.pixel + channel), Whole::load(term.weights + channel), sum);
      }
      lanes.store(sum, out + channel);
    });
  }
  const Rows out = c.out.rows.from(row * w.x.outputs, 0);
  finish(c.out.whole, out, c.out.residual.from(row * w.x.outputs, 0), out, w.x.outputs,
         in.channels);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void convolveDepthwise(const Convolution& c, const float* taps, int64_t turns,
                       const Threads& threads) {
  const Window& w = c.window;
  threads.split(c.in.count * w.y.outputs, w.x.outputs * c.in.channels * w.taps() * turns / 8,
                [&](int64_t begin, int64_t end) {
                  GRAFT_SIMD_DISPATCH(convolveRows)(c, taps, turns, begin, end);
                });
}

void spreadDepthwise(const Convolution& c, const float* taps, const Threads& threads) {
  threads.split(c.in.count * c.window.y.outputs, c.window.x.outputs * (c.in.channels + 20),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    GRAFT_SIMD_DISPATCH(spreadRow)(c, taps, row);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
