#pragma once

#include "engine/cpu/kernels/tensor.h"
#include "ops/gemm/prefetcher.h"

namespace graft::engine::cpu {

using ops::PrefetchCursor;
using ops::Prefetcher;
using ops::prefetchL2;

/// From this size on, a float32 tensor is worth prefetching.
inline int64_t prefetchThresholdFloats() { return cpuProfile().prefetchThresholdBytes / 4; }

/// Adds `count` pixels of one image, from number `first` on in row-major order.
template <class T = float>
void prefetchPixels(Prefetcher& prefetcher, const Images& in, int64_t image, int64_t first,
                    int64_t count) {
  const int64_t pixels = in.height * in.width;
  if (image >= in.count || first >= pixels ||
      (in.height > 1 && in.rowStride != in.width * in.pixelStride)) {
    return;
  }
  first = std::max<int64_t>(first, 0);
  prefetcher.add(Matrix<T>{in.at<T>(image, 0, first), in.pixelStride},
                 std::min(count, pixels - first), in.channels);
}

}  // namespace graft::engine::cpu
