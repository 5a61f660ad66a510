// What the samples show of a tensor's channels. Its size does not grow with the samples.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "support/tensor.h"

namespace graft::precision {

/// It includes 0.
struct ValueRange {
  float low = 0;
  float high = 0;

  float width() const { return high - low; }
  float magnitude() const { return std::max(-low, high); }
};

class Statistics {
 public:
  /// `axis` is 1 or -1. Returns false if a number is not finite.
  bool add(const Tensor& values, int64_t axis);

  int64_t channels() const { return std::ssize(channels_); }
  float mean(int64_t channel) const;
  ValueRange extremes(int64_t channel) const { return channels_[channel].extremes; }
  /// The range whose 256 steps give a channel the least squared error, when an error from
  /// clamping counts `clampingWeight` times as much as one from rounding.
  ValueRange bestRange(int64_t index, double clampingWeight) const;
  /// The same for one symmetric range, when each channel is first divided by its divisor.
  float bestMagnitude(std::span<const float> divisors, double clampingWeight) const;

 private:
  /// Magnitudes are counted in four bins for each power of two. Bin 0 has all that is smaller.
  static constexpr int kBins = 128;
  struct Channel {
    ValueRange extremes;
    double sum = 0;
    /// For positive numbers, and then for negative ones.
    std::array<std::array<uint32_t, kBins>, 2> counts{};

    float extreme(size_t sign) const { return sign == 0 ? extremes.high : -extremes.low; }
    double nonZeros() const;
  };

  int binOf(float x) const;
  float edgeOf(int bin) const;
  /// The squared error of clamping one sign of a channel at `limit`.
  double clampingError(const Channel& channel, size_t sign, float limit) const;

  std::vector<Channel> channels_;
  int64_t count_ = 0;
  int firstBin_ = 0;
};

}  // namespace graft::precision
