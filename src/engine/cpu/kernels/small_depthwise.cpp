// Depthwise convolution with few channels, such as a filter on a picture. A vector holds several
// pixels of a row. With a stride, the skipped outputs are computed too, and dropped.
#include "engine/cpu/kernels/convolution.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/small_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// The vectors that are summed at a time.
constexpr int64_t kRun = 8;

// Some rows of one image's outputs, from a copy of their inputs that has the padding at its sides.
class Band {
 public:
  Band(const Convolution& c, const float* taps)
      : c_(c),
        taps_(taps),
        channels_(c.in.channels),
        step_(kLanes / channels_ * channels_),
        length_(
            roundUp(((c.window.x.outputs - 1) * c.window.x.stride + 1) * channels_, kRun * step_)),
        pitch_(length_ + (c.window.x.reach() - 1) * channels_ + kLanes) {
    for (int32_t i = 0; i < kLanes; ++i) channelOf_[i] = i % static_cast<int32_t>(channels_);
  }

  void run(int64_t image, int64_t first, int64_t last) const {
    const auto [y, x] = c_.window;
    const auto [top, bottom] = y.inputsOf(first, last, c_.in.height);
    auto* inputs = scratch<float>(Slot::kInputs, (bottom - top) * pitch_);
    auto* sums = scratch<float>(Slot::kOutputs, length_ + kLanes);
    for (int64_t row = top; row < bottom; ++row) {
      pad(c_.in.at(image, row, 0), inputs + (row - top) * pitch_);
    }
    for (int64_t row = first; row < last; ++row) {
      const auto [low, high] = y.tapsWithin(row, 0, c_.in.height);
      sum(low < high ? inputs + (y.input(row, low) - top) * pitch_ : inputs, low, high, sums);
      const int64_t pixel = (image * y.outputs + row) * x.outputs;
      applyEpilogue(c_.out.whole, {sums, x.stride * channels_}, c_.out.residual.from(pixel, 0),
                    c_.out.rows.from(pixel, 0), x.outputs, channels_);
    }
  }

 private:
  void pad(float* from, float* to) const {
    const int64_t before = std::min(c_.window.x.before * channels_, pitch_);
    const int64_t pixels = std::min((pitch_ - before) / channels_, c_.in.width);
    std::fill_n(to, before, 0.0F);
    applyEpilogue({}, {from, c_.in.pixelStride}, {}, {to + before, channels_}, pixels, channels_);
    std::fill(to + before + pixels * channels_, to + pitch_, 0.0F);
  }

  // `inputs` is the row under the tap `low`. Each vector overwrites the spare lanes of the last.
  void sum(const float* inputs, int64_t low, int64_t high, float* to) const {
    const WindowAxis x = c_.window.x;
    const auto order = hn::SetTableIndices(kFloats, channelOf_.data());
    const auto repeated = [&](const float* pixel) HWY_ATTR {
      return hn::TableLookupLanes(FullVector::load(pixel), order);
    };
    const int64_t step = step_;
    for (int64_t at = 0; at < length_; at += kRun * step) {
      std::array<Vec, kRun> sums;
      sums.fill(repeated(c_.bias));
      for (int64_t row = low; row < high; ++row) {
        const float* from = inputs + (row - low) * c_.window.y.dilation * pitch_ + at;
        for (int64_t tap = 0; tap < x.taps; ++tap, from += x.dilation * channels_) {
          const Vec weights = repeated(taps_ + (row * x.taps + tap) * kLanes);
          HWY_UNROLL(8)
          for (int64_t i = 0; i < kRun; ++i) {
            sums[i] = madd(FullVector::load(from + i * step), weights, sums[i]);
          }
        }
      }
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kRun; ++i) FullVector::store(sums[i], to + at + i * step);
    }
  }

  const Convolution& c_;
  const float* taps_;
  int64_t channels_;
  /// The floats of a vector that make whole pixels.
  int64_t step_;
  /// Of a row of sums, and of one of inputs.
  int64_t length_;
  int64_t pitch_;
  std::array<int32_t, kLanes> channelOf_;
};

// Rows are numbered across the batch.
void convolveBands(const Convolution& c, const float* taps, int64_t begin, int64_t end) {
  constexpr int64_t kRows = 32;
  const Band band(c, taps);
  for (RowRanges bands(begin, end, c.window.y.outputs, kRows); const auto rows = bands.next();) {
    band.run(rows->image, rows->first, rows->last);
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void convolveSmallDepthwise(const Convolution& c, const float* taps, const Threads& threads) {
  const Window& w = c.window;
  const int64_t vectors = ceilDiv(w.x.outputs * w.x.stride * c.in.channels, vectorFloats());
  threads.split(
      c.in.count * w.y.outputs, vectors * (w.taps() + 4),
      [&](int64_t begin, int64_t end) { GRAFT_SIMD_DISPATCH(convolveBands)(c, taps, begin, end); });
}

}  // namespace graft::engine::cpu
#endif
