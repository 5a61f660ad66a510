// Chooses among the versions of a Highway kernel at run time. Include it before any Highway header.
//
// Only Highway's headers are used. Its own dispatcher lives in libhwy.so, which would tie
// libgraft_ops to the libstdc++ that Highway was built with.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/portable.h"

#define HWY_HEADER_ONLY
#ifdef GRAFT_X86
#ifndef GRAFT_SIMD_WITHOUT
#define GRAFT_SIMD_WITHOUT 0  // further targets that a library leaves out
#endif
#define HWY_DISABLED_TARGETS \
  (GRAFT_SIMD_WITHOUT | HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS HWY_ALL_SVE  // the kernels assume vectors of a fixed size
#endif

#ifdef GRAFT_SANITIZED
// A loop touches the same memory if it is not unrolled, and its checks compile in far less time.
#include <hwy/base.h>
#undef HWY_UNROLL
#define HWY_UNROLL(factor)
#endif

#if defined(__x86_64__) && defined(__linux__)
#define GRAFT_SIMD_TILES
#endif

namespace graft::simd {

enum class Target : uint8_t { kBaseline, kSse4, kAvx2, kAvx512 };

std::string_view name(Target target);

/// The targets that this CPU runs, worst first.
std::vector<Target> supported();

/// The best supported target, or the best up to the one that GRAFT_SIMD names.
/// Throws std::invalid_argument if that variable holds anything else.
Target current();

/// Whether the current target is AVX-512 on a CPU that multiplies bfloat16 in vectors; or in AMX's
/// tiles, which take int8 too, and which the first call asks the system to allow to this process.
bool hasBf16();
bool hasBf16Tiles();
/// Whether either is faster than float32. In vectors, that holds only for AMD's cores.
bool gainsByBf16();

/// Whether the current target has VNNI's dot product of bytes; or AVX-512's permutes of bytes.
bool hasVnni();
bool hasBytePermutes();

/// Kernels ask cpuProfile() instead.
bool isIntelWithAvx512();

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

namespace detail {

// The body is a copy, so that the compiler knows that no store changes what it has captured.
template <class Body>
GRAFT_ALWAYS_INLINE void loop(int64_t count, const Body body) {
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) body(i);
}

#if defined(GRAFT_X86) && defined(__GNUC__)
template <class Body>
[[gnu::flatten, gnu::target("sse4.2")]] void loopWithSse4(int64_t count, const Body& body) {
  loop(count, body);
}

template <class Body>
[[gnu::flatten, gnu::target("avx2")]] void loopWithAvx2(int64_t count, const Body& body) {
  loop(count, body);
}
#endif

}  // namespace detail

/// Calls body(0) to body(count - 1) in a loop that the compiler vectorises for the current target,
/// up to 256 bits. That lets one scalar function of the maths serve the CPU and a GPU. No call may
/// read what another writes, and `body` should capture by value.
template <class Body>
void forEach(int64_t count, const Body& body) {
#if defined(GRAFT_X86) && defined(__GNUC__)
  const Target target = current();
  if (target >= Target::kAvx2) return detail::loopWithAvx2(count, body);
  if (target >= Target::kSse4) return detail::loopWithSse4(count, body);
#endif
  detail::loop(count, body);
}

}  // namespace graft::simd

/// The current target's version of a function that is defined in HWY_NAMESPACE.
#define GRAFT_SIMD_DISPATCH(function)                                              \
  ::graft::simd::choose(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_SSE4(function), \
                        HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
