#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Writes the scale and the zero point that DynamicQuantizeLinear finds. The tensor is dense along
/// its innermost axis.
void findDynamicScale(const Tensor& in, float* scaleAndZero, const Threads& threads);

}  // namespace graft::engine::cpu
