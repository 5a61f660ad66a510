#pragma once

#include <span>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Copies the second tensor to the first. They have equal sizes and any strides.
/// Between two types it converts as ONNX's Cast does.
void copy(std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
