#include "precision/int8/scales.h"

#include <cmath>

#include "support/quantile.h"

namespace graft::precision {
namespace {

constexpr float kSmallestStep = 1e-30F;

std::vector<ValueRange> rangesOf(const Statistics& statistics, TensorRole role,
                                 Tightness tightness) {
  std::vector<ValueRange> ranges(statistics.channels());
  for (int64_t c = 0; c < statistics.channels(); ++c) {
    // Pixels stay within their extremes, and fit 256 steps exactly.
    ranges[c] = role == TensorRole::kModelInput ? statistics.extremes(c)
                                                : statistics.bestRange(c, tightness.clampingWeight);
  }
  return ranges;
}

TensorScales perChannelScales(const Statistics& statistics, std::span<const ValueRange> ranges,
                              float ownShare) {
  ValueRange widest = std::ranges::max(ranges, {}, &ValueRange::width);
  if (widest.width() == 0) widest.high = 1;
  const float lowest = std::ranges::min(ranges, {}, &ValueRange::low).low;
  TensorScales scales;
  for (int64_t c = 0; ValueRange range : ranges) {
    if (range.width() <= widest.width() / 4096) range = {widest.low / 4096, widest.high / 4096};
    const float growth = std::pow(widest.width() / range.width(), 1 - ownShare);
    const float step = std::max(range.width() * growth / 255, kSmallestStep);
    // An activation has a floor, so the spare room goes no lower than any channel has.
    const float zero =
        std::clamp(std::round(-std::max(range.low * growth, lowest) / step), 0.0F, 255.0F);
    scales.channels.push_back({step, static_cast<uint8_t>(zero), statistics.mean(c++)});
  }
  return scales;
}

// A few channels that are far larger than the others would take all the steps, as before depthwise
// layers and in transformers.
TensorScales symmetricScales(const Statistics& statistics, std::span<const ValueRange> ranges,
                             Tightness tightness) {
  constexpr double kUneven = 4;
  std::vector<double> sizes(ranges.size());
  std::ranges::transform(ranges, sizes.begin(), &ValueRange::magnitude);
  const double largest = std::ranges::max(sizes);
  std::vector<float> factors(sizes.size(), 1);
  const auto stepNow = [&] {
    return std::max(statistics.bestMagnitude(factors, tightness.clampingWeight) / 127,
                    kSmallestStep);
  };
  TensorScales scales{.step = stepNow()};
  scales.plainStep = scales.step;
  if (largest > kUneven * quantile(sizes, tightness.ownShare > 0.7F ? 0.25 : 0.5)) {
    std::ranges::transform(sizes, factors.begin(), [&](double size) {
      return static_cast<float>(std::pow(std::max(size / largest, 1.0 / 256), tightness.ownShare));
    });
    scales.step = stepNow();
  }
  for (int64_t c = 0; c < statistics.channels(); ++c) {
    scales.channels.push_back({factors[c], 0, statistics.mean(c)});
  }
  return scales;
}

}  // namespace

TensorScales chooseScales(const Statistics& statistics, Scheme scheme, TensorRole role,
                          Tightness tightness) {
  // A depthwise layer's weights lose nothing by uneven scales.
  if (role == TensorRole::kBeforeDepthwise) tightness.ownShare = (3 + tightness.ownShare) / 4;
  if (role == TensorRole::kModelInput) tightness = {1e6, 1};
  const std::vector<ValueRange> ranges = rangesOf(statistics, role, tightness);
  return scheme == Scheme::kSymmetric ? symmetricScales(statistics, ranges, tightness)
                                      : perChannelScales(statistics, ranges, tightness.ownShare);
}

}  // namespace graft::precision
