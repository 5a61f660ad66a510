// The convolution kernels. All but convolveNchw() write NHWC.
#pragma once

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/packed_weights.h"
#include "engine/cpu/kernels/prefetch.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

struct Convolution {
  Images in;
  Window window;
  /// For each group its outputs, padded to whole vectors.
  const float* bias;
  Destination out;
  /// Weights of a later layer, which the GEMM convolution prefetches.
  std::span<const std::byte> laterWeights;

  int64_t pixels() const { return in.count * window.pixels(); }
  /// Whether the tensors are worth prefetching; with `times`, by that margin.
  bool isLarge(int64_t outputs, int64_t times = 1) const {
    return in.count * in.height * in.width * in.channels + pixels() * outputs >
           times * prefetchThresholdFloats();
  }
};

/// With up to this many bytes per pixel, as in a first layer, a row of the window is one segment.
inline constexpr int64_t kMaxJoinedBytes = 128;

/// Whether the bfloat16 GEMM convolution takes float32, and rounds each block while it is in cache.
/// With several taps it would round each pixel several times, so its input must be bfloat16.
inline bool roundsItsInput(const Window& window) { return window.taps() == 1; }

/// K goes by tap, and within a tap by input channel, padded to a multiple of KR. A bfloat16 input
/// has that padding too. The output may be bfloat16.
void convolveIndirectGemm(const Convolution& c, const PackedWeights& groups,
                          const Threads& threads);

/// Each strip has 16 outputs. K goes by tap, and within a tap by input channel, padded to a
/// multiple of 32. The bias is padded to whole strips. Input and output may be bfloat16.
void convolveAmx(const Convolution& c, const PackedWeights& strips, int64_t outputs, bool emulated,
                 const Threads& threads);

/// Reads NCHW and writes NHWC. A strip of weights has nchwStripChannels() outputs, and its K goes
/// by filter row, input channel and filter column. `outputs` is a multiple of 4.
void convolveNchwToNhwc(const Convolution& c, const PackedWeights& strips, int64_t outputs,
                        const Threads& threads);
int64_t nchwStripChannels();

/// Both tensors have dense rows. The epilogue has no residual.
struct NchwConvolution {
  Images in;
  Window window;
  const float* bias;
  Images out;
  Epilogue epilogue;
};

/// Reads and writes NCHW. Each group begins a new strip. An output row is longer than a vector.
void convolveNchw(const NchwConvolution& c, const PackedWeights& strips, int64_t groups,
                  const Threads& threads);

/// The stride between the taps of depthwise weights: whole vectors, padded to avoid cache set
/// conflicts.
inline int64_t depthwiseStride(int64_t channels, int64_t lanes = vectorFloats()) {
  const int64_t floats = roundUp(channels, lanes);
  return floats % (4 * kLineFloats) == 0 ? floats + kLineFloats : floats;
}

/// At least one of the two is 1.
struct ChannelMixing {
  /// The channels of a group: a power of two, and at most a vector.
  int64_t groupSize;
  /// The channel multiplier.
  int64_t multiplier;
};

/// `taps` has a row of weights for each filter row, shuffle t and filter column, depthwiseStride()
/// apart. In it, output i has its weight for input i ^ t.
void convolveDepthwise(const Convolution& c, const float* taps, ChannelMixing mixing,
                       const Threads& threads);

/// The same without groups or a multiplier, for so few channels that a vector holds several pixels.
void convolveSmallDepthwise(const Convolution& c, const float* taps, const Threads& threads);
inline bool isSmallDepthwise(int64_t channels, const Window& window) {
  return window.taps() > 1 && 2 * channels * window.x.stride <= vectorFloats();
}

struct TransposedLayout {
  /// The weights of a depthwise layer, as above. If null, the kernel is col2im: the input holds a
  /// GEMM's results, by group, tap and output channel.
  const float* taps = nullptr;
  int64_t outputs;
  int64_t groups = 1;
};

/// A transposed convolution. The window is that of the matching forward convolution, but its
/// `outputs` are those of this kernel. The bias needs no padding.
void convolveTransposed(const Convolution& c, const TransposedLayout& how, const Threads& threads);

/// Winograd's algorithm serves 3x3 windows with both strides 1, or both 2 and no dilation. A tile
/// has 4x4 outputs.
bool suitsWinograd(const Window& window);
/// Along one axis.
inline int64_t winogradTiles(const WindowAxis& along) {
  return ceilDiv(along.outputs, 4 * along.dilation) * along.dilation;
}
/// The multiplications for a tile and a pair of channels: 36 or 81, instead of 144.
int64_t winogradPoints(int64_t stride);
PackedWeights winogradWeights(const PackedB& direct, int64_t stride);
/// The inverse transform, exact up to rounding.
PackedWeights directWeights(const PackedWeights& winograd, int64_t stride);
/// Returns false, with the output unfinished, if an input is huge or not finite. The algorithm
/// would spread that over a whole tile.
[[nodiscard]] bool convolveByWinograd(const Convolution& c, const PackedWeights& weights,
                                      const Threads& threads);

}  // namespace graft::engine::cpu
