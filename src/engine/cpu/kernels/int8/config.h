// The int8 microkernels: a row for each instruction that sums products. All their sums are exact.
#pragma once

#include <string_view>

#include "engine/cpu/kernels/packed_weights.h"

namespace graft::engine::cpu {

struct Int8Config {
  enum class Dot : uint8_t {
    kWords,  ///< operands widened to int16: pmaddwd, or its portable form
    kBytes,  ///< u8 x s8: vpdpbusd
    kAmx,    ///< u8 x s8: tdpbusd
    kEmulatedAmx,
  };

  Dot dot = Dot::kWords;
  /// The int32 sums of a vector, and the most vectors in a panel of B.
  int64_t lanes = vectorFloats();
  int64_t maxVectors = lanes >= 16 ? 4 : 2;

  static Int8Config amx(bool emulated) { return {emulated ? Dot::kEmulatedAmx : Dot::kAmx, 16, 4}; }
  /// The best one in vector registers.
  static Int8Config vectors() { return {cpuProfile().hasInt8Dot ? Dot::kBytes : Dot::kWords}; }

  bool isAmx() const { return dot >= Dot::kAmx; }
  /// The K that a lane sums in one step; its operands fill four bytes.
  int64_t kr() const { return dot == Dot::kWords ? 2 : 4; }
  int64_t elementBytes() const { return 4 / kr(); }
  std::string_view name() const {
    if (isAmx()) return "AMX";
    return dot == Dot::kBytes ? "VNNI" : "widened";
  }
};

}  // namespace graft::engine::cpu
