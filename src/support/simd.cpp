#include "support/simd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(GRAFT_X86) && defined(__GNUC__)
#include <cpuid.h>
#endif
#ifdef GRAFT_SIMD_TILES
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace graft::simd {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"baseline", "sse4", "avx2", "avx512"};

#ifdef GRAFT_X86

struct Registers {
  uint32_t a, b, c, d;
};

Registers cpuid(uint32_t leaf, uint32_t part = 0) {
  Registers found{};
#ifdef __GNUC__
  __get_cpuid_count(leaf, part, &found.a, &found.b, &found.c, &found.d);
#else
  __cpuid(reinterpret_cast<int*>(&found), 0);
  if (found.a < leaf) return {};
  __cpuidex(reinterpret_cast<int*>(&found), static_cast<int>(leaf), static_cast<int>(part));
#endif
  return found;
}

// The kinds of register that the system saves.
uint32_t savedState() {
#ifdef __GNUC__
  uint32_t low = 0;
  asm("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#else
  return static_cast<uint32_t>(_xgetbv(0));
#endif
}

bool hasAll(uint32_t word, std::initializer_list<int> bits) {
  return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1U) != 0; });
}

// Each level asks for every extension that Highway lets the compiler use at that level.
Target detect() {
  const uint32_t basic = cpuid(1).c;
  const uint32_t extended = cpuid(7).b;
  if (!hasAll(basic, {1, 9, 19, 20, 25})) return Target::kBaseline;  // CLMUL, SSSE3, SSE4, AES
  // FMA, XSAVE, AVX, F16C; BMI, AVX2, BMI2
  if (!hasAll(basic, {12, 27, 28, 29}) || !hasAll(extended, {3, 5, 8}) ||
      !hasAll(savedState(), {1, 2})) {
    return Target::kSse4;
  }
  // AVX-512 F, DQ, CD, BW, VL
  if (!hasAll(extended, {16, 17, 28, 30, 31}) || !hasAll(savedState(), {5, 6, 7})) {
    return Target::kAvx2;
  }
  return Target::kAvx512;
}

#else

Target detect() { return Target::kBaseline; }

#endif

Target best() {
  static const Target kBest = detect();  // a virtual machine traps each cpuid
  return kBest;
}

Target initial() {
  const char* limit = std::getenv("GRAFT_SIMD");
  if (limit == nullptr || *limit == '\0') return best();
  const auto* found = std::ranges::find(kNames, limit);
  if (found == kNames.end()) {
    throw std::invalid_argument("GRAFT_SIMD is '" + std::string(limit) +
                                "'; expected baseline, sse4, avx2 or avx512");
  }
  return std::min(best(), static_cast<Target>(found - kNames.begin()));
}

std::atomic<Target>& chosen() {
  static std::atomic<Target> target = initial();
  return target;
}

}  // namespace

std::string_view name(Target target) { return kNames.at(static_cast<size_t>(target)); }

std::vector<Target> supported() {
  std::vector<Target> targets;
  for (int level = 0; level <= static_cast<int>(best()); ++level) {
    targets.push_back(static_cast<Target>(level));
  }
  return targets;
}

Target current() { return chosen().load(std::memory_order_relaxed); }

#ifdef GRAFT_X86
bool hasBf16() {
  static const bool kHas = hasAll(cpuid(7, 1).a, {5});
  return kHas && current() == Target::kAvx512;
}

bool hasVnni() {
  static const bool kWide = hasAll(cpuid(7).c, {11});
  static const bool kNarrow = hasAll(cpuid(7, 1).a, {4});
  return current() == Target::kAvx512 ? kWide : current() == Target::kAvx2 && kNarrow;
}

bool hasBytePermutes() {
  static const bool kHas = hasAll(cpuid(7).c, {1});
  return kHas && current() == Target::kAvx512;
}

bool isIntelWithAvx512() {
  static const bool kIntel = cpuid(0).b == 0x756E6547;  // "Genu", of "GenuineIntel"
  return kIntel && current() == Target::kAvx512;
}
#else
bool hasBf16() { return false; }
bool hasVnni() { return false; }
bool hasBytePermutes() { return false; }
bool isIntelWithAvx512() { return false; }
#endif

bool gainsByBf16() { return isIntelWithAvx512() ? hasBf16Tiles() : hasBf16(); }

#ifdef GRAFT_SIMD_TILES
bool hasBf16Tiles() {
  if (!hasBf16()) return false;
  constexpr int kAskForState = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr int kTileData = 18;
  static const bool kHas = hasAll(cpuid(7).d, {22, 24, 25}) &&
                           hasAll(savedState(), {17, kTileData}) &&
                           syscall(SYS_arch_prctl, kAskForState, kTileData) == 0;
  return kHas;
}
#else
bool hasBf16Tiles() { return false; }
#endif

void select(Target target) { chosen() = std::min(target, best()); }

}  // namespace graft::simd
