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

/// Up to `width` channels of a map, interleaved. The pixel number kOutside is 0.
class PackedBlock {
 public:
  /// With a footprint, only its pixels are set.
  PackedBlock(const op::Call& call, Planes<const float> map, int64_t width,
              std::span<const uint8_t> footprint);

  const float* data() const { return memory_.get() + kBlock; }

 private:
  op::Scratch<float> memory_;
};

/// Asks for memory that is about to be written.
inline void prefetchForWriting(const float* data, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(data + i, 1, 2);
}

}  // namespace graft::ops
