// Kernels that work along the last axis of a tensor: reductions, softmax and normalisation.
#pragma once

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

enum class Reduction : uint8_t {
  kSum,
  kMean,
  kMax,
  kMin,
  kSoftmax,
  kSoftmaxOrZero,  ///< zeros in place of NaN, as for a row that is all masked
  kLogSoftmax,
  kNormalise,  ///< to mean 0 and variance 1
};

/// The first four give a last axis of size 1. Either the input's last axis is dense, and with it
/// that of a full output; or another axis is dense in both.
void reduceLastAxis(Reduction operation, float epsilon, const Tensor& out, const Tensor& in,
                    const Threads& threads);

}  // namespace graft::engine::cpu
