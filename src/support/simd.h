// Chooses among the versions of a Highway kernel at run time. Include it before any Highway header.
//
// Only Highway's headers are used. Its own dispatcher lives in libhwy.so, which would tie
// libgraft_ops to the libstdc++ that Highway was built with.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#define HWY_HEADER_ONLY
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS HWY_ALL_SVE  // the kernels assume vectors of a fixed size
#endif

namespace graft::simd {

enum class Target : uint8_t { kBaseline, kSse4, kAvx2, kAvx512 };

std::string_view name(Target target);

/// The targets that this CPU runs, worst first.
std::vector<Target> supported();

/// The best supported target, or the best up to the one that GRAFT_SIMD names.
/// Throws std::invalid_argument if that variable holds anything else.
Target current();

/// Makes a supported target current, for tests.
void select(Target target);

template <class Function>
Function choose(Function baseline, decltype(baseline) sse4, decltype(baseline) avx2,
                decltype(baseline) avx512) {
  const Target target = current();
  if (target >= Target::kAvx512 && avx512 != nullptr) return avx512;
  if (target >= Target::kAvx2 && avx2 != nullptr) return avx2;
  if (target >= Target::kSse4 && sse4 != nullptr) return sse4;
  return baseline;
}

}  // namespace graft::simd

/// The current target's version of a function that is defined in HWY_NAMESPACE.
#define GRAFT_SIMD_DISPATCH(function)                                              \
  ::graft::simd::choose(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_SSE4(function), \
                        HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
