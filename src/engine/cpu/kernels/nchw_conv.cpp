// The NCHW convolution, for inputs with few channels such as a picture. A vector holds pixels of
// one row, so it is full with any number of channels. The accumulators are stored as NCHW, or
// transposed to NHWC.
#include "engine/cpu/kernels/convolution.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/nchw_conv.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"
#include "ops/common/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// The accumulators of a tile take three quarters of the registers.
constexpr int64_t kChannels = HWY_REGISTERS >= 32 ? 8 : 4;
constexpr int64_t kMaxVectors = 3;

// Padded copies of the input rows under the filter. With a stride, the columns are deinterleaved by
// phase, so that each tap reads consecutive floats.
class InputRows {
 public:
  InputRows(const Images& in, const Window& window)
      : in_(in),
        x_(window.x),
        slots_(std::min(window.y.reach(), in.height)),
        pitch_(roundUp(ceilDiv(x_.before + in.width + x_.after, x_.stride), kLineFloats)),
        each_(in.channels * x_.stride * pitch_),
        data_(scratch<float>(Slot::kInputs, slots_ * each_)),
        held_(scratch<int64_t>(Slot::kOffsets, slots_)) {
    std::fill_n(data_, slots_ * each_, 0.0F);
    std::fill_n(held_, slots_, -1);
  }

  // Appends where each channel's taps begin in a row.
  void pointAt(int64_t image, int64_t row, const float**& terms) {
    float* copy = data_ + row % slots_ * each_;
    const int64_t number = image * in_.height + row;
    const bool held = std::exchange(held_[row % slots_], number) == number;
    for (int64_t channel = 0; channel < in_.channels; ++channel, copy += x_.stride * pitch_) {
      if (!held) take(in_.at(image, row, 0) + channel * in_.channelStride, copy);
      for (int64_t tap = 0; tap < x_.taps; ++tap) *terms++ = copy + placeOf(tap * x_.dilation);
    }
  }

 private:
  // Of a column, counted from the padding's edge.
  int64_t placeOf(int64_t column) const {
    return x_.stride == 1   ? column
           : x_.stride == 2 ? column % 2 * pitch_ + column / 2
                            : column % x_.stride * pitch_ + column / x_.stride;
  }

  void take(const float* from, float* copy) const {
    const int64_t width = in_.width;
    float* even = copy + placeOf(x_.before);
    if (x_.stride == 1) {
      std::copy_n(from, width, even);
      return;
    }
    if (const int64_t stride = x_.stride; stride > 2) {
      for (int64_t phase = 0; phase < stride; ++phase) {
        float* to = copy + placeOf(x_.before + phase);
        for (int64_t i = phase; i < width; i += stride) *to++ = from[i];
      }
      return;
    }
    float* odd = copy + placeOf(x_.before + 1);
    int64_t i = 0;
    for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
      const Vec low = FullVector::load(from + i);
      const Vec high = FullVector::load(from + i + kLanes);
      FullVector::store(hn::ConcatEven(kFloats, high, low), even + i / 2);
      FullVector::store(hn::ConcatOdd(kFloats, high, low), odd + i / 2);
    }
    for (; i < width; ++i) (i % 2 == 0 ? even : odd)[i / 2] = from[i];
  }

  Images in_;
  WindowAxis x_;
  int64_t slots_;
  int64_t pitch_;
  int64_t each_;
  float* data_;
  /// The row in each slot, numbered across the batch.
  int64_t* held_;
};

// One row of outputs.
struct Row {
  std::span<const float* const> terms;
  /// From the first K on.
  const float* weights;
  const PackedWeights& strips;
  const float* bias;
  int64_t channels;
  int64_t width;
  FusedActivation fused;
  /// A row for each pixel, or for each plane.
  Rows out;
  /// The inputs and the outputs of the row that follows.
  std::array<const float*, 2> next;
};

template <size_t kFirst, size_t kVectors>
HWY_INLINE void storeFour(const std::array<Vec, kChannels * kVectors>& sums,
                          const std::array<int64_t, kVectors>& places, Rows out) {
  HWY_UNROLL(3)
  for (size_t v = 0; v < kVectors; ++v) {
    std::array<Vec, 4> four;
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) four[i] = sums[(kFirst + i) * kVectors + v];
    ops::HWY_NAMESPACE::transposeBlocks(kFloats, four[0], four[1], four[2], four[3]);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < 4; ++i) {
      ops::HWY_NAMESPACE::storeBlocks(four[i], kFloats, out.data + (places[v] + i) * out.stride,
                                      out.stride);
    }
  }
}

// Adds weights[i] * inputs[v] to sums[i * kVectors + v].
template <size_t kVectors, size_t kSums>
HWY_INLINE void addProducts(const float* weights, const std::array<Vec, kVectors>& inputs,
                            std::array<Vec, kSums>& sums) {
#if HWY_ARCH_ARM_A64
  const std::array factors = {FullVector::load(weights), FullVector::load(weights + kLanes)};
  HWY_UNROLL(2)
  for (size_t first = 0; first < kSums / kVectors; first += kLanes) {
    forLanes([&]<int kLane>() {
      HWY_UNROLL(3)
      for (size_t v = 0; v < kVectors; ++v) {
        Vec& sum = sums[(first + kLane) * kVectors + v];
        sum = maddLane<kLane>(factors[first / kLanes], inputs[v], sum);
      }
    });
  }
#else
  HWY_UNROLL(24)
  for (size_t i = 0; i < kSums; ++i) {
    sums[i] = madd(weights[i / kVectors], inputs[i % kVectors], sums[i]);
  }
#endif
}

// The microkernel: one strip of output channels, for some vectors of pixels. A row's last vector
// overlaps the one before. When it writes NHWC, it prefetches `parts` of the next row.
template <size_t kVectors, bool kToPlanes = false, size_t kOutputs = kChannels>
HWY_NOINLINE HWY_FLATTEN void convolveTile(const Row& row, int64_t first, int64_t channel,
                                           std::array<PrefetchCursor, 2> parts) {
  std::array<int64_t, kVectors> places;
  for (int64_t& place : places) place = std::min(first++ * kLanes, row.width - kLanes);
  std::array<Vec, kOutputs * kVectors> sums;
  HWY_UNROLL(24)
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = splat(row.bias[channel + i / kVectors]);
  const float* weights = row.weights + channel / kChannels * (row.strips.each / 4);
  for (size_t i = 0; i < 2; ++i) parts[i].address += reinterpret_cast<uintptr_t>(row.next[i]);
  for (const float* term : row.terms) {
    // With NEON, a step is too short to have room for prefetches.
    if constexpr (!kToPlanes && !HWY_ARCH_ARM_A64) {
      for (PrefetchCursor& part : parts) part.fetch();
    }
    std::array<Vec, kVectors> inputs;
    HWY_UNROLL(3)
    for (size_t v = 0; v < kVectors; ++v) inputs[v] = FullVector::load(term + places[v]);
    addProducts(weights, inputs, sums);
    weights += kChannels;
  }
  applyActivation(row.fused, sums);
  const Rows out = row.out;
  if constexpr (kToPlanes) {
    const int64_t count = row.channels - channel;
    HWY_UNROLL(24)
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto own = static_cast<int64_t>(i / kVectors);
      if (own < count) {
        FullVector::store(sums[i], out.from(channel + own, places[i % kVectors]).data);
      }
    }
  } else {
    storeFour<0>(sums, places, out.from(0, channel));
    if constexpr (kChannels == 8) {
      if (channel + 4 < row.channels) storeFour<4>(sums, places, out.from(0, channel + 4));
    }
  }
}

// Half a strip will do for the last channels.
template <size_t kVectors>
auto tileToPlanesFor(int64_t channels) {
  return channels > kChannels / 2 ? convolveTile<kVectors, true>
                                  : convolveTile<kVectors, true, kChannels / 2>;
}

// Part `index` of some floats, counted from their start.
PrefetchCursor partOf(int64_t floats, int64_t parts, int64_t index, int64_t terms) {
  const int64_t bytes = 4 * ceilDiv(floats, parts);
  return {static_cast<uintptr_t>(index * bytes),
          static_cast<uintptr_t>(std::min<int64_t>(ceilDiv(bytes, terms), 64))};
}

// Rows are numbered across the batch. Each prefetches the next one's inputs and outputs.
void convolveRows(const Convolution& c, const PackedWeights& strips, int64_t outputs, int64_t begin,
                  int64_t end) {
  const auto [y, x] = c.window;
  const Images& in = c.in;
  const int64_t vectors = ceilDiv(x.outputs, kLanes);
  const int64_t runs = ceilDiv(vectors, kMaxVectors);
  const int64_t tiles = runs * strips.count;
  const int64_t perRow = in.channels * x.taps;
  const auto terms = scratch<const float*>(Slot::kPointers, y.taps * perRow);
  const auto fetching = scratch<std::array<PrefetchCursor, 2>>(Slot::kSums, tiles);
  for (int64_t i = 0; i < tiles; ++i) {
    fetching[i] = {partOf(y.stride * in.width, std::max<int64_t>(tiles / in.channels, 1),
                          i / in.channels, strips.shape.k),
                   partOf(x.outputs * c.out.rows.stride, tiles, i, strips.shape.k)};
    fetching[i][0].address += 4 * (i % in.channels) * in.channelStride;
  }
  InputRows rows(in, c.window);
  for (int64_t at = begin; at < end; ++at) {
    const int64_t image = at / y.outputs;
    const int64_t top = y.input(at % y.outputs);
    const auto [low, high] = y.tapsWithin(at % y.outputs, 0, in.height);
    const float** last = terms;
    for (int64_t tap = low; tap < high; ++tap) rows.pointAt(image, top + tap * y.dilation, last);
    // In a depth-first band there may be no input row at all.
    const int64_t coming = std::max<int64_t>(std::min(top + y.reach(), in.height - 1), 0);
    const Row row{.terms = {terms, last},
                  .weights = strips[0].floats() + low * perRow * kChannels,
                  .strips = strips,
                  .bias = c.bias,
                  .channels = outputs,
                  .width = x.outputs,
                  .fused = c.out.fused,
                  .out = c.out.rows.from(at * x.outputs, 0),
                  .next = {in.at(image, coming, 0),
                           c.out.rows.from(std::min(at + 1, end - 1) * x.outputs, 0).data}};
    const auto* parts = fetching;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t first = firstOfPart(vectors, runs, run);
      const bool three = firstOfPart(vectors, runs, run + 1) - first == 3;
      for (int64_t channel = 0; channel < outputs; channel += kChannels) {
        (three ? convolveTile<3> : convolveTile<2>)(row, first, channel, *parts++);
      }
    }
    c.out.complete(at * x.outputs, x.outputs, 0, outputs);
  }
}

// `c` has the planes of one group. Each strip takes the whole row, so that few planes
// are written at a time.
void convolveRowsToPlanes(const NchwConvolution& c, const PackedWeights& strips, int64_t group,
                          int64_t begin, int64_t end) {
  const auto [y, x] = c.window;
  const int64_t vectors = ceilDiv(x.outputs, kLanes);
  const int64_t runs = ceilDiv(vectors, kMaxVectors);
  const int64_t perRow = c.in.channels * x.taps;
  const int64_t strip = group * ceilDiv(c.out.channels, kChannels);
  const auto terms = scratch<const float*>(Slot::kPointers, y.taps * perRow);
  const auto [fused, rest] = c.epilogue.split();
  InputRows rows(c.in, c.window);
  for (int64_t at = begin; at < end; ++at) {
    const int64_t image = at / y.outputs;
    const auto [low, high] = y.tapsWithin(at % y.outputs, 0, c.in.height);
    const float** last = terms;
    for (int64_t tap = low; tap < high; ++tap) {
      rows.pointAt(image, y.input(at % y.outputs, tap), last);
    }
    const Row row{.terms = {terms, last},
                  .weights = strips[strip].floats() + low * perRow * kChannels,
                  .strips = strips,
                  .bias = c.bias + strip * kChannels,
                  .channels = c.out.channels,
                  .width = x.outputs,
                  .fused = fused,
                  .out = {c.out.at(image, at % y.outputs, 0), c.out.channelStride}};
    for (int64_t channel = 0; channel < row.channels; channel += kChannels) {
      const int64_t open = row.channels - channel;
      for (int64_t first = 0, left = runs; left > 0; --left) {
        const bool three = vectors - first > 2 * left;
        (three ? tileToPlanesFor<3>(open) : tileToPlanesFor<2>(open))(row, first, channel, {});
        first += three ? 3 : 2;
      }
      const Rows done = row.out.from(channel, 0);
      applyEpilogue(rest, done, {}, done, std::min(kChannels, open), x.outputs);
    }
  }
}

int64_t channelsOfTarget() { return kChannels; }

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {
namespace {

// One group's planes, and of those the output columns [first, last).
NchwConvolution partOf(NchwConvolution c, int64_t groups, int64_t group, int64_t first,
                       int64_t last) {
  WindowAxis& x = c.window.x;
  const auto [low, high] = x.inputsOf(first, last, c.in.width);
  const int64_t span = x.input(last - 1) + x.reach() - x.input(first);
  x.before = std::clamp<int64_t>(low - x.input(first), 0, span);
  x.after = span - x.before - (high - low);
  x.outputs = last - first;
  c.in.width = high - low;
  c.in.channels /= groups;
  c.in.data = c.in.at(0, 0, 0) + group * c.in.channels * c.in.channelStride + low;
  c.out.channels /= groups;
  c.out.data = c.out.at(0, 0, 0) + group * c.out.channels * c.out.channelStride + first;
  return c;
}

}  // namespace

// Long rows are split, for L1 and for the threads; more finely with many channels.
void convolveNchw(const NchwConvolution& c, const PackedWeights& strips, int64_t groups,
                  const Threads& threads) {
  const int64_t width = c.window.x.outputs;
  const int64_t cuts = ceilDiv(width, c.in.channels > 8 ? 192 : 1024);
  const int64_t rows = c.in.count * c.window.y.outputs;
  const int64_t cycles = width / cuts * strips.count / groups * (strips.shape.k + 4) / 4;
  threads.split(groups * cuts * rows, cycles, [&](int64_t begin, int64_t end) {
    for (RowRanges bands(begin, end, rows); const auto band = bands.next();) {
      const int64_t cut = band->image % cuts;
      const int64_t group = band->image / cuts;
      GRAFT_SIMD_DISPATCH(convolveRowsToPlanes)(
          partOf(c, groups, group, firstOfPart(width, cuts, cut),
                 firstOfPart(width, cuts, cut + 1)),
          strips, group, band->first, band->last);
    }
  });
}

int64_t nchwStripChannels() { return GRAFT_SIMD_DISPATCH(channelsOfTarget)(); }

void convolveNchwToNhwc(const Convolution& c, const PackedWeights& strips, int64_t outputs,
                        const Threads& threads) {
  const Window& w = c.window;
  threads.split(c.in.count * w.y.outputs, w.x.outputs * outputs * (strips.shape.k + 16) / 32,
                [&](int64_t begin, int64_t end) {
                  GRAFT_SIMD_DISPATCH(convolveRows)(c, strips, outputs, begin, end);
                });
}

}  // namespace graft::engine::cpu
#endif
