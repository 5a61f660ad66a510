// What kernels are tuned by: the cache sizes, and what differs between CPU makers.
#pragma once

#include <cstdint>

namespace graft {

struct CpuProfile {
  /// Of one core.
  int64_t l2Bytes;
  /// Tensors above this size are worth prefetching.
  int64_t prefetchThresholdBytes;
  /// Whether it has AVX512-BF16's dot product.
  bool hasBf16Dot;
  /// Whether it sums products of bytes in vectors, with VNNI or Arm's sdot; in matrices of 2 x 8,
  /// with Arm's i8mm; or in AMX's tiles.
  bool hasInt8Dot;
  bool hasInt8Matrices;
  bool hasInt8Tiles;
  /// Whether Winograd's algorithm can beat a GEMM convolution of stride 2.
  bool gainsByStridedWinograd;
  /// The depthwise kernel takes groups of up to a vector's lanes divided by this.
  int64_t depthwiseGroupDivisor;

  int64_t l2Floats() const { return l2Bytes / int64_t{sizeof(float)}; }
};

/// Of this CPU, as far as the current SIMD target uses it.
CpuProfile cpuProfile();

}  // namespace graft
