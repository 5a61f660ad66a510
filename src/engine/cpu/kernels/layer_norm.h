// Layer and RMS normalisation in one kernel, with the scale and the bias.
#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

struct LayerNorm {
  float epsilon;
  /// RMS normalisation does not.
  bool subtractsMean;
  /// One for each column. The bias may be null.
  const float* scale;
  const float* bias;
};

/// Both are matrices with dense rows. The output may be bfloat16.
void normaliseRows(const LayerNorm& norm, const Tensor& out, const Tensor& in,
                   const Threads& threads);

}  // namespace graft::engine::cpu
