#include "support/simd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace graft::simd {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"baseline", "sse4", "avx2", "avx512"};

// Each level asks for every extension that Highway lets the compiler use at that level.
Target best() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("ssse3") && __builtin_cpu_supports("sse4.2") &&
        __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("aes"))) {
    return Target::kBaseline;
  }
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("f16c"))) {
    return Target::kSse4;
  }
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))) {
    return Target::kAvx2;
  }
  return Target::kAvx512;
#else
  return Target::kBaseline;
#endif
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

#ifdef __x86_64__
bool hasBf16() { return current() == Target::kAvx512 && __builtin_cpu_supports("avx512bf16"); }
bool hasBf16Tiles() { return hasBf16() && __builtin_cpu_supports("amx-bf16"); }
#else
bool hasBf16() { return false; }
bool hasBf16Tiles() { return false; }
#endif

void select(Target target) { chosen() = std::min(target, best()); }

}  // namespace graft::simd
