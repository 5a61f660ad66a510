// The channels that one thread samples, so that it works out each tap once for several.
#pragma once

#include "ops/common/sampling.h"
#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// More planes at a time would push each other out of L1.
constexpr int kBundle = 2;

/// How the channels at each point of several items are shared among threads. Neighbouring threads
/// have neighbouring points. If those alone fill a GPU, each takes several bundles in turn.
class Sharing {
 public:
  struct Share {
    int64_t item, firstChannel, endChannel, point;
  };

  Sharing(int64_t items, int64_t channels, int64_t points)
      : items_(items), channels_(channels), points_(points) {
    const int64_t parts = ceilDiv(kEnoughThreads, larger<int64_t>(items * points, 1));
    span_ = roundUp(larger<int64_t>(ceilDiv(channels, parts), 1), kBundle);
    parts_ = ceilDiv(channels, span_);
  }

  int64_t threads() const { return items_ * parts_ * points_; }

  GRAFT_DEVICE Share of(int64_t thread) const {
    const int64_t first = thread / points_ % parts_ * span_;
    return {thread / points_ / parts_, first, smaller(first + span_, channels_), thread % points_};
  }

 private:
  int64_t items_, channels_, points_, span_, parts_;
};

/// Up to kBundle planes, `stride` apart. It takes the taps of forEachCorner().
template <class T, Reduction kReduction = Reduction::kSum>
class Bundle {
 public:
  /// `left` is the number of channels from this one on.
  GRAFT_DEVICE Bundle(const T* plane, int64_t stride, int64_t left)
      : count_(static_cast<int>(smaller<int64_t>(left, kBundle))) {
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      planes_[c] = plane + smaller(c, count_ - 1) * stride;
      sums_[c] = 0;
      best_[c] = -INFINITY;
    }
  }

  GRAFT_DEVICE void add(int corner, int32_t pixel, float weight) {
    // Loads behind a branch would wait for each other, so a tap that is outside reads pixel 0.
    const int32_t at = larger(pixel, 0);
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      const auto value = static_cast<float>(planes_[c][at]);
      sums_[c] = mulAdd(weight, pixel == kOutside ? 0 : value, sums_[c]);
      if (kReduction == Reduction::kSum ||
          (kReduction == Reduction::kLargestSample && corner < 3)) {
        continue;
      }
      best_[c] = larger(sums_[c], best_[c]);
      sums_[c] = 0;
    }
  }

  GRAFT_DEVICE void addBilinear(Linear y, Linear x, int32_t width, float factor) {
    const auto visit = [&](int corner, int32_t pixel, float weight) { add(corner, pixel, weight); };
    forEachCorner(y, x, width, factor, visit);
  }

  template <class Out>
  GRAFT_DEVICE void write(Out* out, int64_t stride) const {
    GRAFT_UNROLL
    for (int c = 0; c < kBundle; ++c) {
      if (c < count_) out[c * stride] = Out(kReduction == Reduction::kSum ? sums_[c] : best_[c]);
    }
  }

 private:
  std::array<const T*, kBundle> planes_;
  int count_;
  std::array<float, kBundle> sums_;
  std::array<float, kBundle> best_;
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
