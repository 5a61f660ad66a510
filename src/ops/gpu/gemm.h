// The GEMM of the GPU kernels. It is our own, so that the library needs no BLAS to load.
#pragma once

#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// One matrix for each image and group.
struct Matrices {
  Array data;
  int64_t rowStride;
  int64_t imageStride;
  int64_t groupStride = 0;

  GRAFT_DEVICE Array of(int64_t image, int64_t group) const {
    return data + (image * imageStride + group * groupStride);
  }
};

/// c = a * transposed b + bias, summed in float32. `a` and `b` have the same type.
struct Gemm {
  /// [m, k], [n, k] and [m, n]
  Matrices a, b, c;
  /// [groups, m], or none
  Array bias;
  int64_t images, groups, m, n, k;
};

void multiply(const Queue& queue, const Gemm& gemm);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
