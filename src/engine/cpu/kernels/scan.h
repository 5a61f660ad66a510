// Kernels that walk each line along the last axis in scalar code, for all types.
#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

enum class Fold : uint8_t { kSum, kProduct, kMin, kMax };

/// The output's last axis has the size 1.
void foldLines(Fold fold, const Tensor& out, const Tensor& in, const Threads& threads);

void cumulativeSum(bool exclusive, const Tensor& out, const Tensor& in, const Threads& threads);

/// The output is int64, and its last axis has the size 1. The first of equal values wins.
void argExtreme(bool largest, const Tensor& out, const Tensor& in, const Threads& threads);

/// The indices are int64, and their last axis is K. Equal values keep their order, and NaN counts
/// as the largest.
void topK(bool largest, const Tensor& indices, const Tensor& values, const Tensor& in,
          const Threads& threads);

}  // namespace graft::engine::cpu
