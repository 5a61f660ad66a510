// Between ONNX's planes and channels-last pixels, in which a tap is whole vectors of channels.
#pragma once

#include <cstdint>
#include <span>

#include "graft/op.h"
#include "ops/common/maths.h"

namespace graft::ops {

/// Channel c of pixel p is at data[c * stride + p].
template <class T>
struct Planes {
  T* data;
  int64_t channels;
  int64_t stride;
};

/// Writes channel c of pixel p to pixels[p * pitch + c], for c < width. `width` is a multiple of 4,
/// and the last channel fills the rest.
void interleave(Planes<const float> from, int64_t count, float* pixels, int64_t pitch,
                int64_t width);

/// The way back. The channels of a pixel are read in fours.
void deinterleave(const float* pixels, int64_t pitch, int64_t count, Planes<float> to);

/// The channels that a kernel takes at a time: a cache line for each pixel.
inline constexpr int64_t kBlock = 16;
/// A footprint has a byte for each run of this many pixels, which is 1 if the run is read.
inline constexpr int64_t kRun = 16;

/// The floats of a packed pixel that has this many channels, or kBlock of more.
inline int64_t pitchFor(int64_t channels) {
  if (channels > 8) return kBlock;
  return channels > 4 ? 8 : 4;
}

/// Up to kBlock channels of a map, interleaved. The pixel number kOutside is 0.
class PackedBlock {
 public:
  /// Takes the channels from `first` on. With a footprint, only its pixels are set.
  PackedBlock(const op::Call& call, Planes<const float> map, int64_t first,
              std::span<const uint8_t> footprint);

  const float* data() const { return memory_.get() + kBlock; }
  int64_t channels() const { return channels_; }
  int64_t pitch() const { return pitchFor(channels_); }

 private:
  int64_t channels_;
  op::Scratch<float> memory_;
};

/// deinterleave() into an output of `total` floats. One that is too
/// large for the caches bypasses them, which saves reading it and keeps the map there.
void writeOut(const float* pixels, int64_t pitch, int64_t count, Planes<float> to, int64_t total);
/// A task calls it after its last writeOut(), so that other threads see the result.
void finishWriting();

}  // namespace graft::ops
