// SIMD element-wise kernels for float32. All tensors of a call have the same sizes, and the first
// is the output.
#pragma once

#include <span>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Of one, two or three inputs. kMulAdd rounds twice, as the two ops would: a Floor may follow.
enum class Operation : uint8_t { kIdentity, kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu, kMulAdd };

/// Along the output's innermost axis, each input has the stride 1 or 0; that of kIdentity has 1.
/// The epilogue has no residual.
void combine(Operation operation, const Epilogue& epilogue, std::span<const Tensor> tensors,
             const Threads& threads);

}  // namespace graft::engine::cpu
