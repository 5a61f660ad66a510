// What GCC and Clang have as builtins, for MSVC too.
#pragma once

#include <cstdint>
#include <optional>

#if defined(__x86_64__) || defined(_M_X64)
#define GRAFT_X86 1
#endif

#ifdef __GNUC__
#define GRAFT_ALWAYS_INLINE [[gnu::always_inline]] inline
#else
#include <intrin.h>
#define GRAFT_ALWAYS_INLINE __forceinline
#endif

namespace graft {

/// Into L1 or L2.
template <int kCache = 1>
GRAFT_ALWAYS_INLINE void prefetchLine([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address, 0, 4 - kCache);
#elif defined(GRAFT_X86)
  _mm_prefetch(static_cast<const char*>(address), kCache == 1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

/// These three give nothing if the result does not fit.
constexpr std::optional<int64_t> checkedSum(int64_t a, int64_t b) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) return std::nullopt;
  return a + b;
}

constexpr std::optional<int64_t> checkedDifference(int64_t a, int64_t b) {
  if (b < 0 ? a > INT64_MAX + b : a < INT64_MIN + b) return std::nullopt;
  return a - b;
}

inline std::optional<int64_t> checkedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
#ifdef __GNUC__
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
#else
  product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  if (__mulh(a, b) != product >> 63) return std::nullopt;
#endif
  return product;
}

}  // namespace graft
