// The matrix product of the GPU kernels. It is our own, so that the library needs no BLAS to load.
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

/// out = left * right + bias, summed in float32.
struct Product {
  /// [rows, depth]
  Matrices left;
  /// [depth, columns], or [columns, depth] if `transposed`
  Matrices right;
  bool transposed;
  Matrices out;
  /// [groups, rows], or none
  Array bias;
  int64_t images, groups, rows, columns, depth;
};

void multiply(const Queue& queue, const Product& product);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
