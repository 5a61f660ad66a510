#include "image/filter_resampler.h"

#include <algorithm>

#include "image/resample.h"
#include "support/error.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/filter_resampler.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Words = hn::CappedTag<int32_t, kRowSlack>;

constexpr Words kWords;
constexpr hn::Rebind<float, Words> kSums;
constexpr size_t kWidth = hn::MaxLanes(kWords);

size_t bandHeight() { return kWidth; }

hn::Vec<Words> toLevel(hn::Vec<Words> sum) {
  const auto level =
      hn::ShiftRight<kWeightBits>(hn::Add(sum, hn::Set(kWords, 1 << (kWeightBits - 1))));
  return hn::Clamp(level, hn::Zero(kWords), hn::Set(kWords, 255));
}

// The horizontal pass. A vector holds one column of the band's rows, so a tap costs no gather and
// no sum across lanes, however wide the filter is. `band` starts at the first column that is read.
void filterBand(const uint8_t* band, size_t length, const TapTable& columns, bool rounds,
                int32_t* scratch, int32_t* const* rows, size_t pitch) {
  int32_t* sums = scratch;
  int32_t* pixels = scratch + 3 * pitch * kWidth;
  const auto rowStarts =
      hn::Mul(hn::Iota(kWords, 0), hn::Set(kWords, static_cast<int32_t>(3 * length)));
  for (size_t x = 0; x < length; ++x) {
    const auto* words = reinterpret_cast<const int32_t*>(band + 3 * x);
    hn::StoreU(hn::GatherOffset(kWords, words, rowStarts), kWords, pixels + x * kWidth);
  }

  const auto byte = hn::Set(kWords, 0xFF);
  const size_t count = columns.entries.size();
  for (size_t x = 0; x < count; ++x) {
    const TapTable::Entry& taps = columns.entries[x];
    const int32_t* from = pixels + (taps.first - columns.entries[0].first) * kWidth;
    auto red = hn::Zero(kWords);
    auto green = red;
    auto blue = red;
    for (int32_t i = 0; i < taps.count; ++i) {
      const auto pixel = hn::LoadU(kWords, from + i * kWidth);
      const auto weight = hn::Set(kWords, columns.weights[taps.weights + i]);
      red = hn::MulAdd(hn::And(pixel, byte), weight, red);
      green = hn::MulAdd(hn::And(hn::ShiftRight<8>(pixel), byte), weight, green);
      blue = hn::MulAdd(hn::And(hn::ShiftRight<16>(pixel), byte), weight, blue);
    }
    if (rounds) {  // then three levels fit a word, and one gather takes them back to their rows
      red =
          hn::Or3(toLevel(red), hn::ShiftLeft<8>(toLevel(green)), hn::ShiftLeft<16>(toLevel(blue)));
    } else {
      hn::StoreU(green, kWords, sums + (pitch + x) * kWidth);
      hn::StoreU(blue, kWords, sums + (2 * pitch + x) * kWidth);
    }
    hn::StoreU(red, kWords, sums + x * kWidth);
  }

  const auto across = hn::Mul(hn::Iota(kWords, 0), hn::Set(kWords, kWidth));
  for (size_t y = 0; y < kWidth; ++y) {
    for (size_t x = 0; x < count; x += kWidth) {
      const auto packed = hn::GatherIndex(kWords, sums + x * kWidth + y, across);
      for (size_t c = 0; c < 3; ++c) {
        const auto plane =
            rounds ? hn::And(hn::ShiftRightSame(packed, static_cast<int>(8 * c)), byte)
                   : hn::GatherIndex(kWords, sums + (c * pitch + x) * kWidth + y, across);
        hn::StoreU(plane, kWords, rows[y] + c * pitch + x);
      }
    }
  }
}

// The vertical pass. Unrounded rows still carry the weights' factor, so they are summed as floats.
void filterRows(const int32_t* const* rows, const int32_t* weights, size_t taps, bool rounded,
                size_t start, size_t count, float* out) {
  constexpr float kUnit = 1.0F / (1 << kWeightBits);
  for (size_t x = 0; x < count; x += kWidth) {
    auto level = hn::Zero(kWords);
    if (rounded) {
      for (size_t i = 0; i < taps; ++i) {
        level =
            hn::MulAdd(hn::LoadU(kWords, rows[i] + start + x), hn::Set(kWords, weights[i]), level);
      }
      level = toLevel(level);
    } else {
      auto sum = hn::Zero(kSums);
      for (size_t i = 0; i < taps; ++i) {
        const auto weight = hn::Set(kSums, static_cast<float>(weights[i]) * kUnit * kUnit);
        sum = hn::Add(
            sum, hn::Mul(hn::ConvertTo(kSums, hn::LoadU(kWords, rows[i] + start + x)), weight));
      }
      level = hn::Clamp(hn::NearestInt(sum), hn::Zero(kWords), hn::Set(kWords, 255));
    }
    hn::StoreU(hn::ConvertTo(kSums, level), kSums, out + x);
  }
}

}  // namespace
}  // namespace graft::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::image {
namespace {

ResizeAxis wholeAxis(int source, int64_t size) {
  const auto count = static_cast<int>(size);
  return {source, count, 1 / (static_cast<double>(count) / source), 0, count};
}

Image resizedWindow(ImageView source, const ResizeAxis& x, const ResizeAxis& y,
                    Interpolation interpolation) {
  FilterResampler resampler(source, x, y, interpolation);
  Image result(x.count, y.count);
  const size_t pitch = x.count + kRowSlack;
  std::vector<float> planes(3 * pitch);
  for (int row = 0; row < y.count; ++row) {
    resampler.row(row, {planes.data(), &planes[pitch], &planes[2 * pitch]});
    uint8_t* pixels = result.pixel(0, row);
    for (size_t i = 0; i < size_t{3} * x.count; ++i) {
      pixels[i] = static_cast<uint8_t>(planes[i % 3 * pitch + i / 3]);
    }
  }
  return result;
}

}  // namespace

FilterResampler::FilterResampler(ImageView source, const ResizeAxis& x, const ResizeAxis& y,
                                 Interpolation interpolation)
    : source_(source), roundsBetween_(isPillow(interpolation)), pitch_(x.count + kRowSlack) {
  constexpr int kLongestSide = 1 << 20;
  if (std::max(source.width, source.height) > kLongestSide) {
    throw badInput("the picture has {}x{} pixels; this resize takes sides of up to {}",
                   source.width, source.height, kLongestSide);
  }
  const bool shrinks = x.step >= 1 && y.step >= 1;
  ResizeAxis down = y;
  // Pillow resizes the columns of a very tall picture first, which changes the rounding.
  if (roundsBetween_ && source.height > 100 * source.width && y.size < y.source &&
      x.size != x.source) {
    shortened_ = resizedWindow(source, wholeAxis(source.width, source.width), y, interpolation);
    source_ = shortened_.view();
    down = wholeAxis(y.count, y.count);
  }
  columns_ = makeTaps(x, interpolation, shrinks);
  rows_ = makeTaps(down, interpolation, shrinks);
  ringRows_ = std::ranges::max(rows_.entries, {}, &TapTable::Entry::count).count + kRowSlack;
  ring_.resize(ringRows_ * 3 * pitch_);
}

void FilterResampler::resizeBand(int top) {
  const size_t height = GRAFT_SIMD_DISPATCH(bandHeight)();
  const size_t left = columns_.entries.front().first;
  const size_t length = columns_.entries.back().first + columns_.entries.back().count - left;
  band_.resize(height * 3 * length + 1);  // a gather reads one byte past the last pixel
  scratch_.resize((3 * pitch_ + length) * height);
  std::array<int32_t*, kRowSlack> rows{};
  for (size_t i = 0; i < height; ++i) {
    const size_t y = std::min<size_t>(top + i, source_.height - 1);
    std::copy_n(source_.pixels + y * source_.stride + 3 * left, 3 * length, &band_[i * 3 * length]);
    rows[i] = planesOf(top + static_cast<int>(i));
  }
  GRAFT_SIMD_DISPATCH(filterBand)(band_.data(), length, columns_, roundsBetween_, scratch_.data(),
                                  rows.data(), pitch_);
  nextRow_ = top + static_cast<int>(height);
}

void FilterResampler::row(int y, const std::array<float*, 3>& rgb) {
  const TapTable::Entry& taps = rows_.entries.at(y);
  while (nextRow_ < taps.first + taps.count) resizeBand(std::max(nextRow_, taps.first));
  pointers_.clear();
  for (int i = 0; i < taps.count; ++i) pointers_.push_back(planesOf(taps.first + i));
  const auto filter = GRAFT_SIMD_DISPATCH(filterRows);
  for (size_t c = 0; c < 3; ++c) {
    filter(pointers_.data(), &rows_.weights[taps.weights], pointers_.size(), roundsBetween_,
           c * pitch_, columns_.entries.size(), rgb[c]);
  }
}

Image resized(ImageView source, Size size, Interpolation interpolation) {
  return resizedWindow(source, wholeAxis(source.width, size.width),
                       wholeAxis(source.height, size.height), interpolation);
}

}  // namespace graft::image
#endif
