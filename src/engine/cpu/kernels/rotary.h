#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Rotary position embedding. The tensors are the output and the input [B,T,H,D], and the cosines
/// and sines [B,T,1,R/2]. Their last axes are dense. The elements from R on are copied.
void rotate(bool interleaved, std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
