#include "support/cpu_profile.h"

#ifdef __linux__
#include <sys/auxv.h>
#include <unistd.h>
#endif

#include <algorithm>

#include "support/simd.h"

namespace graft {
namespace {

// On Arm, glibc gives no size. The minimum is what a Cortex-A76 has.
int64_t findL2Bytes() {
  constexpr int64_t kMinBytes = 1 << 19;
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kMinBytes, 4 * kMinBytes);
#else
  return kMinBytes;
#endif
}

#if defined(__aarch64__) && defined(__linux__)
bool hasByteDot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
bool hasByteMatrices() {
  constexpr uint64_t kI8mm = 1 << 13;  // HWCAP2_I8MM, which older headers lack
  return hasByteDot() && (getauxval(AT_HWCAP2) & kI8mm) != 0;
}
#else
bool hasByteDot() { return simd::hasVnni(); }
bool hasByteMatrices() { return false; }
#endif

}  // namespace

// Intel's server cores compute fast beside the bandwidth of their L2, and have a slow L3.
CpuProfile cpuProfile() {
  static const int64_t kL2Bytes = findL2Bytes();
  const bool xeon = simd::isIntelWithAvx512();
  return {.l2Bytes = kL2Bytes,
          .prefetchThresholdBytes = (xeon ? 1 : 4) * kL2Bytes,
          .hasBf16Dot = simd::hasBf16(),
          .hasInt8Dot = hasByteDot(),
          .hasInt8Matrices = hasByteMatrices(),
          .hasInt8Tiles = simd::hasBf16Tiles(),
          .gainsByStridedWinograd = !xeon,
          .depthwiseGroupDivisor = xeon ? 1 : 2};
}

}  // namespace graft
