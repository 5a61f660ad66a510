#include "support/cpu_profile.h"

#ifdef __linux__
#include <unistd.h>
#endif

#include <algorithm>

#include "support/simd.h"

namespace graft {
namespace {

int64_t findL2Bytes() {
  constexpr int64_t kMinBytes = 1 << 19;
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kMinBytes, 4 * kMinBytes);
#else
  return kMinBytes;
#endif
}

}  // namespace

// Intel's server cores compute fast beside the bandwidth of their L2, and have a slow L3.
CpuProfile cpuProfile() {
  static const int64_t kL2Bytes = findL2Bytes();
  const bool xeon = simd::isIntelWithAvx512();
  return {.l2Bytes = kL2Bytes,
          .prefetchThresholdBytes = (xeon ? 1 : 4) * kL2Bytes,
          .hasBf16Dot = simd::hasBf16(),
          .hasInt8Dot = simd::hasVnni(),
          .hasInt8Tiles = simd::hasBf16Tiles(),
          .gainsByStridedWinograd = !xeon,
          .depthwiseGroupDivisor = xeon ? 1 : 2};
}

}  // namespace graft
