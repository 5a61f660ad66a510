#include "precision/int8/statistics.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace graft::precision {
namespace {

// The exponent and two bits of the mantissa.
int leadingBits(float x) { return static_cast<int>(std::bit_cast<uint32_t>(std::abs(x)) >> 21U); }

double roundingError(double step) { return step * step / 12; }

// Lowers a limit for as long as that lowers the error.
template <class ErrorAt>
float descend(float limit, float lowest, const ErrorAt& errorAt) {
  double error = errorAt(limit);
  while (limit > lowest) {
    const double next = errorAt(0.95F * limit);
    if (!(next < std::exchange(error, next))) break;
    limit *= 0.95F;
  }
  return limit;
}

}  // namespace

int Statistics::binOf(float x) const {
  return std::clamp(leadingBits(x) - firstBin_, 0, kBins - 1);
}

float Statistics::edgeOf(int bin) const {
  return std::bit_cast<float>(static_cast<uint32_t>(bin + firstBin_) << 21U);
}

bool Statistics::add(const Tensor& values, int64_t axis) {
  const Shape& shape = values.shape();
  const std::span<const float> all = values.values<const float>();
  const int64_t run = axis == 1 ? elementCount(std::span(shape).subspan(2)) : 1;
  if (all.empty()) return true;
  if (channels_.empty()) {
    channels_.resize(axis == 1 ? shape[1] : shape.back());
    float largest = 0;
    for (const float x : all) largest = std::max(largest, std::abs(x));
    // Later samples may be 256 times as large.
    firstBin_ = std::max(leadingBits(largest > 0 ? largest : 1) + 32 - kBins, 0);
  }
  for (size_t first = 0, c = 0; first < all.size(); first += run) {
    Channel& channel = channels_[std::exchange(c, c + 1 == channels_.size() ? 0 : c + 1)];
    auto [low, high] = channel.extremes;
    float sum = 0;
    for (const float x : all.subspan(first, run)) {
      low = std::min(low, x);
      high = std::max(high, x);
      sum += x;
      ++channel.counts[std::signbit(x) ? 1 : 0][binOf(x)];
    }
    if (!std::isfinite(sum)) return false;
    channel.extremes = {low, high};
    channel.sum += sum;
  }
  count_ += values.size() / channels();
  return true;
}

float Statistics::mean(int64_t channel) const {
  return static_cast<float>(channels_[channel].sum / static_cast<double>(count_));
}

double Statistics::Channel::nonZeros() const {
  double count = 0;
  for (const auto& one : counts) count = std::accumulate(one.begin() + 1, one.end(), count);
  return count;
}

double Statistics::clampingError(const Channel& channel, size_t sign, float limit) const {
  const int top = binOf(channel.extreme(sign));
  double error = 0;
  for (int bin = top; bin > 0; --bin) {
    const double excess =
        (bin == top ? channel.extreme(sign) : (edgeOf(bin) + edgeOf(bin + 1)) / 2) - limit;
    if (excess <= 0) break;
    error += channel.counts[sign][bin] * excess * excess;
  }
  return error;
}

ValueRange Statistics::bestRange(int64_t index, double clampingWeight) const {
  const Channel& channel = channels_[index];
  const double count = channel.nonZeros();
  std::array limits = {channel.extreme(0), channel.extreme(1)};
  for (size_t sign = 0; sign < 2; ++sign) {
    limits[sign] = descend(limits[sign], channel.extremes.magnitude() / 64, [&](float limit) {
      return count * roundingError((limit + limits[1 - sign]) / 255) +
             clampingWeight * clampingError(channel, sign, limit);
    });
  }
  return {-limits[1], limits[0]};
}

float Statistics::bestMagnitude(std::span<const float> divisors, double clampingWeight) const {
  float largest = 0;
  double weight = 0;
  for (size_t c = 0; c < channels_.size(); ++c) {
    largest = std::max(largest, channels_[c].extremes.magnitude() / divisors[c]);
    weight += channels_[c].nonZeros() * divisors[c] * divisors[c];
  }
  return descend(largest, largest / 1024, [&](float limit) {
    double error = 0;
    for (size_t c = 0; c < channels_.size(); ++c) {
      for (const size_t sign : {0, 1}) {
        error += clampingError(channels_[c], sign, limit * divisors[c]);
      }
    }
    return weight * roundingError(limit / 127) + clampingWeight * error;
  });
}

}  // namespace graft::precision
