// Transposed convolution as a gather: each output sums the inputs that reach it.
#include "engine/cpu/kernels/convolution.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/transposed_conv.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(tap, input) for the inputs that reach an output.
template <class Visit>
HWY_INLINE void forSources(const WindowAxis& s, int64_t output, int64_t size, const Visit& visit) {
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

// How many outputs, a stride apart, take the same taps as this one.
int64_t outputsLike(const WindowAxis& s, int64_t output, int64_t size) {
  const int64_t place = output + s.before;
  if (place < s.reach() - 1) return 1;
  return std::clamp<int64_t>(size - place / s.stride, 1, ceilDiv(s.outputs - output, s.stride));
}

struct Term {
  const float* pixel;
  int64_t tap;
};

// Outputs with the same taps, whose inputs follow each other.
struct Alike {
  std::span<const Term> terms;
  int64_t pixelStride;
  int64_t count;
  Rows out;
};

// addend(term's pixel, tap, sum) gives the new sum.
template <class Lanes, class Addend>
HWY_INLINE void addUp(const Alike& run, const float* bias, int64_t channel, Lanes lanes,
                      const Addend& addend) {
  const Vec start = lanes.load(bias + channel);
  const auto some = [&]<size_t kCount>(int64_t first, std::array<Vec, kCount> sums) HWY_ATTR {
    sums.fill(start);
    for (const Term& term : run.terms) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < int64_t{kCount}; ++i) {
        sums[i] = addend(term.pixel + (first + i) * run.pixelStride, term.tap, sums[i]);
      }
    }
    HWY_UNROLL(4)
    for (int64_t i = 0; i < int64_t{kCount}; ++i) {
      lanes.store(sums[i], run.out.data + (first + i) * run.out.stride + channel);
    }
  };
  int64_t first = 0;
  for (; first + 4 <= run.count; first += 4) some(first, std::array<Vec, 4>());
  for (; first < run.count; ++first) some(first, std::array<Vec, 1>());
}

void addUp(const Alike& run, const Convolution& c, const TransposedLayout& how) {
  if (how.taps != nullptr) {
    const int64_t tapStride = depthwiseStride(how.outputs, kLanes);
    return forVectors(how.outputs, [&](int64_t channel, auto lanes) HWY_ATTR {
      addUp(run, c.bias, channel, lanes, [&](const float* pixel, int64_t tap, Vec sum) HWY_ATTR {
        return madd(lanes.load(pixel + channel),
                    FullVector::load(how.taps + tap * tapStride + channel), sum);
      });
    });
  }
  const int64_t width = how.outputs / how.groups;
  for (int64_t group = 0; group < how.groups; ++group) {
    forVectors(width, [&](int64_t channel, auto lanes) HWY_ATTR {
      const int64_t first = group * c.window.taps() * width + channel;
      addUp(run, c.bias, group * width + channel, lanes,
            [&](const float* pixel, int64_t tap, Vec sum)
                HWY_ATTR { return hn::Add(lanes.load(pixel + first + tap * width), sum); });
    });
  }
}

// Rows are numbered across the batch.
void spreadRow(const Convolution& c, const TransposedLayout& how, int64_t row) {
  const Images in = c.in;
  const Window w = c.window;
  Term* const lines = scratch<Term>(Slot::kPointers, w.y.taps + w.taps());
  Term* terms = lines;
  forSources(w.y, row % w.y.outputs, in.height, [&](int64_t tap, int64_t y) {
    *terms++ = {in.at(row / w.y.outputs, y, 0), tap * w.x.taps};
  });
  const Rows out = c.out.rows.from(row * w.x.outputs, 0);
  // A run's pixels stay in L1 while it goes through their channels.
  const int64_t longest = roundUp(ceilDiv(1024, in.channels), 4);
  for (int64_t phase = 0; phase < w.x.stride; ++phase) {
    for (int64_t output = phase; output < w.x.outputs;) {
      Term* end = terms;
      forSources(w.x, output, in.width, [&](int64_t tap, int64_t x) {
        for (const Term& line : std::span(lines, terms)) {
          *end++ = {line.pixel + x * in.pixelStride, line.tap + tap};
        }
      });
      const int64_t count = std::min(outputsLike(w.x, output, in.width), longest);
      addUp({{terms, end},
             in.pixelStride,
             count,
             {out.from(output, 0).data, w.x.stride * out.stride}},
            c, how);
      output += count * w.x.stride;
    }
  }
  applyEpilogue(c.out.whole, out, c.out.residual.from(row * w.x.outputs, 0), out, w.x.outputs,
                how.outputs);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void convolveTransposed(const Convolution& c, const TransposedLayout& how, const Threads& threads) {
  threads.split(c.in.count * c.window.y.outputs, c.window.x.outputs * (how.outputs / 2 + 4),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    GRAFT_SIMD_DISPATCH(spreadRow)(c, how, row);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
