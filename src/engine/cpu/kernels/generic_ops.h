// Element-wise ops on integers and bools, and those on floats that no SIMD kernel has.
#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

enum class GenericOp : uint8_t {
  // Of one input
  kAbs,
  kNeg,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kIsNaN,
  kIsInf,
  kNot,
  // Of two
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kMod,   ///< with the divisor's sign
  kFmod,  ///< with the dividend's sign
  kPow,
  kEqual,
  kLess,
  kLessOrEqual,
  kAnd,
  kOr,
  kXor,
  // Of three
  kWhere,
};

/// All tensors have the same sizes and any strides, and the first is the output. It computes in
/// float if an input is real. Integers wrap, and a division by 0 throws.
void applyGeneric(GenericOp op, std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
