// The int8 microkernels: a row for each instruction that sums products. All their sums are exact.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "engine/cpu/kernels/packed_weights.h"

namespace graft::engine::cpu {

struct Int8Config {
  enum class Dot : uint8_t {
    kWords,  ///< operands widened to int16: pmaddwd, or its portable form
    kVnni,   ///< u8 x s8: vpdpbusd
    kNeon,   ///< s8 x s8: smull and sadalp
    kSdot,   ///< s8 x s8: sdot
    kI8mm,   ///< u8 x s8: usmmla
    kAmx,    ///< u8 x s8: tdpbusd
    kEmulatedAmx,
  };

  Dot dot = Dot::kWords;
  /// The int32 sums of a vector, and the most vectors in a panel of B.
  int64_t lanes = vectorFloats();
  int64_t maxVectors = lanes >= 16 || isArm() ? 4 : 2;

  static Int8Config amx(bool emulated) { return {emulated ? Dot::kEmulatedAmx : Dot::kAmx, 16, 4}; }
  /// Those in vector registers that this CPU runs, the best one last.
  static std::vector<Int8Config> supported() {
    const CpuProfile cpu = cpuProfile();
    std::vector<Int8Config> rows = {Int8Config()};
    if (isArm()) rows.push_back({Dot::kNeon});
    if (cpu.hasInt8Dot) rows.push_back({isArm() ? Dot::kSdot : Dot::kVnni});
    if (cpu.hasInt8Matrices) rows.push_back({Dot::kI8mm});
    return rows;
  }
  static Int8Config vectors() { return supported().back(); }

  static constexpr bool isArm() {
#ifdef __aarch64__
    return true;
#else
    return false;
#endif
  }
  bool isAmx() const { return dot >= Dot::kAmx; }
  /// The K that a lane sums in one step; its operands fill four bytes.
  int64_t kr() const { return dot == Dot::kWords ? 2 : 4; }
  int64_t elementBytes() const { return 4 / kr(); }
  /// The steps that the GEMM takes at once. They follow each other in A.
  int64_t unroll() const { return isAmx() ? 16 : dot == Dot::kSdot || dot == Dot::kI8mm ? 2 : 1; }
  /// The steps of one column that follow each other in B.
  int64_t columnSteps() const { return dot == Dot::kI8mm ? 2 : 1; }
  /// The kernel takes uint8 inputs less this. Subtracting 128 flips the top bit.
  uint8_t inputOffset() const { return dot == Dot::kNeon || dot == Dot::kSdot ? 128 : 0; }
  std::string_view name() const {
    constexpr std::array kNames = {"widened", "VNNI", "NEON", "sdot", "i8mm", "AMX", "AMX"};
    return kNames.at(static_cast<size_t>(dot));
  }
};

}  // namespace graft::engine::cpu
