// The best class of each row and its softmax probability, from logits that come in blocks.
#pragma once

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// A row's state, as floats: its largest logit, the first class that has it, and the sum of
/// e^(logit - largest).
enum TopClassField : uint8_t { kTopLogit, kTopIndex, kTopTotal, kTopClassFields };

/// `logits` is [rows, count], with dense rows, for the classes from `first` on. The states are
/// dense; `before` is not read for the first block.
void updateTopClass(int64_t first, const Tensor& after, const Tensor& logits, const Tensor& before,
                    const Threads& threads);

}  // namespace graft::engine::cpu
