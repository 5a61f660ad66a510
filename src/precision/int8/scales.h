// The steps of one 8-bit tensor.
#pragma once

#include "precision/int8/statistics.h"

namespace graft::precision {

enum class Scheme : uint8_t {
  /// For the CPU engine: uint8 with a scale and a zero point for each channel. A layer's weights
  /// take in the scales of its input.
  kPerChannel,
  /// For TensorRT: int8 with one scale. Uneven channels are first multiplied to even them out, as
  /// in
  /// SmoothQuant, and the weights make up for that.
  kSymmetric,
};

/// How closely ranges follow the samples. Large maps of edges gain by tight ones. The channels of
/// small maps answer to kinds of objects, and need room for those that no sample has.
struct Tightness {
  double clampingWeight;
  /// A channel's range is its own to this power, and the widest channel's to the rest.
  float ownShare;
};

inline constexpr std::array<Tightness, 5> kTightnesses = {
    {{2, 0.5F}, {64, 0}, {8, 0.25F}, {0.15, 0.6F}, {0.02, 0.8F}}};

struct TensorScales {
  struct Channel {
    /// What a layer's weights are multiplied by.
    float factor = 1;
    uint8_t zero = 0;
    float mean = 0;
  };

  std::vector<Channel> channels;
  /// For the symmetric scheme: the step after the channels are divided by their factors, and the
  /// step of the tensor as it is.
  float step = 1;
  float plainStep = 1;

  bool isSmoothed() const {
    return std::ranges::count(channels, 1.0F, &Channel::factor) != std::ssize(channels);
  }
};

enum class TensorRole : uint8_t { kInner, kModelInput, kBeforeDepthwise };

TensorScales chooseScales(const Statistics& statistics, Scheme scheme, TensorRole role,
                          Tightness tightness);

}  // namespace graft::precision
