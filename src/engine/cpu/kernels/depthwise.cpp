// Depthwise convolution. Small groups use the same kernel with lane shuffles: in shuffle t, lane i
// takes the input of lane i ^ t. With a channel multiplier, that many lanes take each input.
#include <numeric>

#include "engine/cpu/kernels/convolution.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// The outputs of a row that are summed at a time: 8, or 7 where that wastes less.
int64_t runFor(int64_t outputs) { return roundUp(outputs, 7) < roundUp(outputs, 8) ? 7 : 8; }

// One row of outputs. Its inputs are given by an indirection buffer, which points at zeros in the
// padding.
struct Row {
  /// Of the first input row that is no padding, from the padding's left edge on.
  const float* const* pixels;
  int64_t pixelStep;
  int64_t inputRows;
  const float* taps;
  int64_t tapStride;
  const float* bias;
  int64_t channels;
  ChannelMixing mixing;
  WindowAxis x;
  FusedActivation fused;
  Rows out;
};

// Loads with the lanes in another order.
template <class Lanes>
struct Shuffled {
  HWY_INLINE Vec load(const float* from) const {
    return hn::TableLookupLanes(lanes.load(from), order);
  }

  Lanes lanes;
  decltype(hn::SetTableIndices(kFloats, std::declval<const int32_t*>())) order;
};

template <class Lanes>
HWY_INLINE Shuffled<Lanes> shuffled(Lanes lanes, int64_t shuffle) {
  const hn::RebindToSigned<decltype(kFloats)> ints;
  const auto order = hn::Xor(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(shuffle)));
  return {lanes, hn::IndicesFromVec(kFloats, order)};
}

// For the outputs from `first` on, of `count`.
HWY_INLINE Shuffled<PartialVector> repeated(int64_t first, int64_t count, int64_t multiplier) {
  const int64_t last = std::min(first + kLanes, count) - 1;
  const Vec outputs = hn::Iota(kFloats, static_cast<float>(first % multiplier) + 0.5F);
  const auto order = hn::ConvertTo(hn::RebindToSigned<decltype(kFloats)>(),
                                   hn::Div(outputs, splat(static_cast<float>(multiplier))));
  return {PartialVector{static_cast<size_t>(last / multiplier - first / multiplier + 1)},
          hn::IndicesFromVec(kFloats, order)};
}

// A dense window of 4 or more taps, but not 5, which is taken in parts of 4 and 3.
constexpr int kManyTaps = -1;

// With kTaps known, each input is loaded once for all the outputs that it serves.
template <int kTaps, int kStride, int kRun, class Lanes>
HWY_INLINE void addRow(const Row& row, const float* const* pixels, const float* taps,
                       int64_t channel, Lanes lanes, std::array<Vec, kRun>& sums) {
  if constexpr (kTaps == kManyTaps) {
    int64_t left = row.x.taps;
    for (; left % 3 != 0; left -= 4, pixels += 4, taps += 4 * row.tapStride) {
      addRow<4, 1, kRun>(row, pixels, taps, channel, lanes, sums);
    }
    for (; left > 0; left -= 3, pixels += 3, taps += 3 * row.tapStride) {
      addRow<3, 1, kRun>(row, pixels, taps, channel, lanes, sums);
    }
  } else if constexpr (kTaps == 0) {
    for (int64_t tap = 0; tap < row.x.taps; ++tap, pixels += row.x.dilation) {
      const Vec weight = FullVector::load(taps + tap * row.tapStride);
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kRun; ++i) {
        sums[i] = madd(lanes.load(pixels[i * row.x.stride] + channel), weight, sums[i]);
      }
    }
  } else {
    std::array<Vec, kTaps> weights;
    HWY_UNROLL(7)
    for (int tap = 0; tap < kTaps; ++tap) {
      weights[tap] = FullVector::load(taps + tap * row.tapStride);
    }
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

#if HWY_ARCH_ARM_A64
HWY_INLINE std::array<Vec, 2> loadPair(const float* from) {
  asm("" : "+r"(from));  // one address for both makes an ldp
  return {FullVector::load(from), FullVector::load(from + kLanes)};
}

// As addRow(), for two vectors of channels; it advances `taps`. With NEON's narrow vectors, loading
// each pixel's address would otherwise take as long as its products.
template <int kTaps, int kStride, int kRun>
HWY_INLINE void addRowOfPairs(const float* const* pixels, const float*& taps, int64_t tapStride,
                              int64_t channel, std::array<Vec, 2 * kRun>& sums) {
  std::array<std::array<Vec, 2>, kTaps> weights;
  HWY_UNROLL(5)
  for (int tap = 0; tap < kTaps; ++tap, taps += tapStride) weights[tap] = loadPair(taps);
  HWY_UNROLL(24)
  for (int column = 0; column < (kRun - 1) * kStride + kTaps; ++column) {
    const std::array inputs = loadPair(pixels[column] + channel);
    HWY_UNROLL(10)
    for (int i = 0; i < 2 * kTaps; ++i) {
      const int at = column - i / 2;
      if (at < 0 || at % kStride != 0 || at / kStride >= kRun) continue;
      Vec& sum = sums[at / kStride * 2 + i % 2];
      sum = maddInOrder(inputs[i % 2], weights[i / 2][i % 2], sum);
    }
  }
}

// The outputs from `first` on. Returns the channels that it has done.
template <int kTaps, int kStride, int kRun>
HWY_INLINE int64_t convolvePairs(const Row& row, int64_t first, Prefetcher* next) {
  int64_t channel = 0;
  for (; channel + 2 * kLanes <= row.channels; channel += 2 * kLanes) {
    for (int step = 0; step < 2 && next != nullptr; ++step) next->step();
    std::array<Vec, 2 * kRun> sums;
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * kRun; ++i) {
      sums[i] = FullVector::load(row.bias + channel + i % 2 * kLanes);
    }
    const float* const* pixels = row.pixels + first * kStride;
    const float* taps = row.taps + channel;
    for (int64_t y = row.inputRows; y > 0; --y) {
      addRowOfPairs<kTaps, kStride, kRun>(pixels, taps, row.tapStride, channel, sums);
      pixels += row.pixelStep;
    }
    applyActivation(row.fused, sums);
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * kRun; ++i) {
      if (first + i / 2 < row.x.outputs) {
        FullVector::store(
            sums[i], row.out.data + (first + i / 2) * row.out.stride + channel + i % 2 * kLanes);
      }
    }
  }
  return channel;
}
#endif

enum class Variant : uint8_t { kPlain, kShuffles, kRepeats };

template <int kTaps, int kStride, int kRun, Variant kVariant = Variant::kPlain>
void convolveRow(const Row& given, Prefetcher* next) {
  const Row row = given;
  for (int64_t first = 0; first < row.x.outputs; first += kRun) {
    const int64_t count = row.x.outputs - first;
#if HWY_ARCH_ARM_A64
    int64_t paired = 0;
    if constexpr (kVariant == Variant::kPlain && (kTaps == 3 || kTaps == 5)) {
      paired = convolvePairs<kTaps, kStride, kRun>(row, first, next);
    }
#else
    constexpr int64_t paired = 0;  // NOLINT(readability-identifier-naming)
#endif
    forVectors(row.channels - paired, [&]<class Lanes>(int64_t channel, Lanes lanes) HWY_ATTR {
      channel += paired;
      if (next != nullptr) next->step();
      std::array<Vec, kRun> sums;
      sums.fill(FullVector::load(row.bias + channel));
      const float* const* pixels = row.pixels + first * row.x.stride;
      const float* taps = row.taps + channel;
      const int64_t each = row.x.taps * row.tapStride;
      const auto [from, inputs] = [&]() HWY_ATTR {
        if constexpr (kVariant == Variant::kRepeats) {
          const int64_t multiplier = row.mixing.multiplier;
          return std::pair(channel / multiplier, repeated(channel, row.channels, multiplier));
        } else {
          return std::pair(channel, lanes);
        }
      }();
      for (int64_t y = 0; y < row.inputRows; ++y, pixels += row.pixelStep) {
        addRow<kTaps, kStride, kRun>(row, pixels, taps, from, inputs, sums);
        taps += each;
        if constexpr (kVariant == Variant::kShuffles) {
          for (int64_t shuffle = 1; shuffle < row.mixing.groupSize; ++shuffle, taps += each) {
            addRow<kTaps, kStride, kRun>(row, pixels, taps, channel, shuffled(lanes, shuffle),
                                         sums);
          }
        }
      }
      applyActivation(row.fused, sums);
      float* out = row.out.data + first * row.out.stride + channel;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kRun; ++i) {
        if (i < count) lanes.store(sums[i], out + i * row.out.stride);
      }
    });
  }
}

template <int kRun, Variant kVariant>
auto mixingKernelFor(const WindowAxis& x) {
  if (x.dilation > 1 || x.stride > 2 || x.taps != 3) return convolveRow<0, 1, kRun, kVariant>;
  return x.stride == 1 ? convolveRow<3, 1, kRun, kVariant> : convolveRow<3, 2, kRun, kVariant>;
}

template <int kRun>
auto kernelFor(const WindowAxis& x, ChannelMixing mixing) {
  if (mixing.groupSize > 1) return mixingKernelFor<kRun, Variant::kShuffles>(x);
  if (mixing.multiplier > 1) return mixingKernelFor<kRun, Variant::kRepeats>(x);
  if (x.dilation == 1 && x.stride <= 2) {
    if (x.taps == 3) return x.stride == 1 ? convolveRow<3, 1, kRun> : convolveRow<3, 2, kRun>;
    if (x.taps == 5) return x.stride == 1 ? convolveRow<5, 1, kRun> : convolveRow<5, 2, kRun>;
    if (x.taps == 7 && x.stride == 1) return convolveRow<7, 1, kRun>;
    if (x.taps > 3 && x.stride == 1) return convolveRow<kManyTaps, 1, kRun>;
  }
  return convolveRow<0, 1, kRun>;
}

// If the pixel stride has many factors of two, the pixels map to few of L1's 64 sets. When those
// cannot hold the inputs of a tile, the kernel works on dense copies of a few channels at a time.
constexpr int64_t kCopiedChannels = 32;

bool takesCopies(const Images& in, const Window& w) {
  if (in.pixelStride % kLineFloats != 0 || in.channels <= kCopiedChannels) return false;
  const int64_t sets = 64 / std::gcd<int64_t>(in.pixelStride / kLineFloats, 64);
  return w.taps() >= 25 * w.y.stride * w.x.stride ? sets <= 8 : w.taps() >= 9 && sets <= 2;
}

// Outputs that are a dilation apart share their inputs, as neighbours do without dilation. So a
// wide row is computed in that many phases.
int64_t phasesOf(const WindowAxis& x) {
  return x.stride == 1 && x.taps >= 3 && x.outputs >= 6 * x.dilation ? x.dilation : 1;
}

// Some rows of one image's outputs.
class Band {
 public:
  Band(const Convolution& c, const float* taps, ChannelMixing mixing, int64_t image, int64_t first,
       int64_t last)
      : c_(c), taps_(taps), mixing_(mixing), image_(image), first_(first), last_(last) {
    phases_ = mixing.groupSize * mixing.multiplier == 1 ? phasesOf(c.window.x) : 1;
    const WindowAxis x = paddedAxis(0);
    std::tie(top_, bottom_) = c.window.y.inputsOf(first, last, c.in.height);
    columns_ = (roundUp(x.outputs, runFor(x.outputs)) - 1) * x.stride + x.reach();
    pixels_ = scratch<const float*>(Slot::kPointers, (bottom_ - top_) * phases_ * columns_);
  }

  void run() const {
    const Images in = c_.in;
    if (mixing_.multiplier > 1 || !takesCopies(in, c_.window)) {
      pointAt(in.at(image_, top_, 0), in.rowStride, in.pixelStride);
      return convolve(0, outputs(), c_.isLarge(outputs()));
    }
    const int64_t pitch = in.width * kCopiedChannels;
    auto* copies = scratch<float>(Slot::kInputs, (bottom_ - top_) * pitch);
    pointAt(copies, pitch, kCopiedChannels);
    for (int64_t channel = 0; channel < in.channels; channel += kCopiedChannels) {
      const int64_t count = std::min(kCopiedChannels, in.channels - channel);
      for (int64_t row = top_; row < bottom_; ++row) {
        for (int64_t i = 0; i < in.width; ++i) {
          const float* from = in.at(image_, row, i) + channel;
          float* to = copies + (row - top_) * pitch + i * kCopiedChannels;
          forVectors(count, [&](int64_t at, auto lanes)
                                HWY_ATTR { FullVector::store(lanes.load(from + at), to + at); });
        }
      }
      convolve(channel, count, false);
    }
  }

 private:
  int64_t outputs() const { return c_.in.channels * mixing_.multiplier; }

  WindowAxis paddedAxis(int64_t phase) const {
    const WindowAxis& x = c_.window.x;
    if (phases_ == 1) return x;
    return {.taps = x.taps, .outputs = ceilDiv(x.outputs - phase, phases_)};
  }

  // By row, then by phase.
  void pointAt(const float* data, int64_t rowStride, int64_t pixelStride) const {
    const float* padding = zeros(c_.in.channels);
    for (int64_t phase = 0, phases = phases_, columns = columns_; phase < phases; ++phase) {
      const int64_t start = phase - c_.window.x.before;
      const auto reaching = [&](int64_t place) {
        return std::min(ceilDiv(std::max<int64_t>(place - start, 0), phases), columns);
      };
      const int64_t low = reaching(0);
      const int64_t high = reaching(c_.in.width);
      for (int64_t row = 0; row < bottom_ - top_; ++row) {
        const float** line = pixels_ + (row * phases + phase) * columns;
        std::fill_n(line, low, padding);
        for (int64_t i = low; i < high; ++i) {
          line[i] = data + row * rowStride + (start + i * phases) * pixelStride;
        }
        std::fill(line + high, line + columns, padding);
      }
    }
  }

  // The pointers lead to the first of these channels.
  void convolve(int64_t channel, int64_t count, bool fetches) const {
    const auto [y, x] = c_.window;
    const WindowAxis widest = paddedAxis(0);
    const int64_t run = runFor(widest.outputs);
    const int64_t tapStride = depthwiseStride(outputs(), kLanes);
    const int64_t pitch = phases_ * columns_;
    const auto kernel = run == 7 ? kernelFor<7>(widest, mixing_) : kernelFor<8>(widest, mixing_);
    for (int64_t row = first_; row < last_; ++row) {
      Prefetcher next(ceilDiv(x.outputs, run) * ceilDiv(count, kLanes));
      if (fetches) {
        prefetchPixels(next, c_.in, image_, (y.input(row) + y.reach()) * c_.in.width,
                       y.stride * c_.in.width);
      }
      const auto [low, high] = y.tapsWithin(row, 0, c_.in.height);
      const float** pixels = low < high ? pixels_ + (y.input(row, low) - top_) * pitch : pixels_;
      const int64_t pixel = (image_ * y.outputs + row) * x.outputs;
      for (int64_t phase = 0; phase < phases_; ++phase) {
        const Rows out = c_.out.rows.from(pixel + phase, channel);
        kernel({.pixels = pixels + phase * columns_,
                .pixelStep = y.dilation * pitch,
                .inputRows = high - low,
                .taps = taps_ + low * mixing_.groupSize * x.taps * tapStride + channel,
                .tapStride = tapStride,
                .bias = c_.bias + channel,
                .channels = count,
                .mixing = mixing_,
                .x = paddedAxis(phase),
                .fused = c_.out.fused,
                .out = {out.data, phases_ * out.stride}},
               next.ifAny());
      }
      c_.out.complete(pixel, x.outputs, channel, count);
    }
  }

  const Convolution& c_;
  const float* taps_;
  ChannelMixing mixing_;
  int64_t image_, first_, last_;
  /// Of the input.
  int64_t top_, bottom_;
  int64_t phases_;
  /// Of one phase, with the padding.
  int64_t columns_;
  const float** pixels_;
};

// Rows are numbered across the batch.
void convolveRows(const Convolution& c, const float* taps, ChannelMixing mixing, int64_t begin,
                  int64_t end) {
  constexpr int64_t kBand = 16;
  for (RowRanges bands(begin, end, c.window.y.outputs, kBand); const auto rows = bands.next();) {
    Band(c, taps, mixing, rows->image, rows->first, rows->last).run();
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void convolveDepthwise(const Convolution& c, const float* taps, ChannelMixing mixing,
                       const Threads& threads) {
  const Window& w = c.window;
  const int64_t terms = c.in.channels * w.taps() * mixing.groupSize * mixing.multiplier;
  threads.split(c.in.count * w.y.outputs, w.x.outputs * terms / 8, [&](int64_t begin, int64_t end) {
    GRAFT_SIMD_DISPATCH(convolveRows)(c, taps, mixing, begin, end);
  });
}

}  // namespace graft::engine::cpu
#endif
