// The channels that one thread samples, so that it works out each tap once for several.
#pragma once

#include "ops/common/sampling.h"
#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

constexpr int kBundle = 4;

/// Which point and channels a thread has. Neighbouring threads have neighbouring points.
struct Share {
  int64_t item, channel, point;

  static int64_t threadsFor(int64_t items, int64_t channels, int64_t points) {
    return items * ceilDiv(channels, kBundle) * points;
  }

  GRAFT_DEVICE static Share of(int64_t thread, int64_t channels, int64_t points) {
    const int64_t bundles = ceilDiv(channels, kBundle);
    return {thread / points / bundles, thread / points % bundles * kBundle, thread % points};
  }
};

/// Up to kBundle planes, `stride` apart. It takes the taps of forEachCorner().
template <class T, Reduction kReduction = Reduction::kSum>
class Bundle {
 public:
  /// `left` is the number of channels from this one on. Pixels lie `pitch` apart.
  GRAFT_DEVICE Bundle(const T* plane, int64_t stride, int64_t left, int64_t pitch = 1)
      : plane_(plane),
        stride_(stride),
        pitch_(pitch),
        count_(static_cast<int>(smaller<int64_t>(left, kBundle))) {
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      sums_[c] = 0;
      best_[c] = -INFINITY;
    }
  }

  GRAFT_DEVICE void add(int corner, int32_t pixel, float weight) {
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      const bool there = pixel != kOutside && c < count_;
      sums_[c] = mulAdd(
          weight, there ? static_cast<float>(plane_[c * stride_ + pixel * pitch_]) : 0, sums_[c]);
      if (kReduction == Reduction::kSum ||
          (kReduction == Reduction::kLargestSample && corner < 3)) {
        continue;
      }
      best_[c] = larger(sums_[c], best_[c]);
      sums_[c] = 0;
    }
  }

  GRAFT_DEVICE void addBilinear(Linear y, Linear x, int32_t width, float factor, int32_t base = 0) {
    const auto visit = [&](int corner, int32_t pixel, float weight) { add(corner, pixel, weight); };
    forEachCorner(y, x, width, factor, visit, 1, base);
  }

  template <class Out>
  GRAFT_DEVICE void write(Out* out, int64_t stride) const {
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      if (c < count_) out[c * stride] = Out(kReduction == Reduction::kSum ? sums_[c] : best_[c]);
    }
  }

 private:
  const T* plane_;
  int64_t stride_;
  int64_t pitch_;
  int count_;
  std::array<float, kBundle> sums_;
  std::array<float, kBundle> best_;
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
