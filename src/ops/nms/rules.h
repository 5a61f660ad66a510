// What decides which boxes stay, on any device.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace graft::ops::nms {

inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

struct Rules {
  /// A candidate is dropped if its IoU with a kept box of its class is above this.
  float iouThreshold = 0.5F;
  /// Kept boxes suppress those of every class.
  bool agnostic = false;
  /// Added to each side of a box, and of an intersection: the "+1 pixel" conventions.
  float areaOffset = 0;
  float intersectionOffset = 0;
  /// Boxes that are further apart than this do not intersect, whatever the offset.
  float widestGap = 0;
  /// Added to each union. Only the GPU reads it; the CPU has match() for that.
  float unionGuard = 0;
  /// Corners may come in either order. If not, an inverted box overlaps nothing.
  bool anyOrder = true;
  /// Only this many of the best candidates take part.
  int64_t candidatesPerImage = kUnlimited;
  int64_t candidatesPerClass = kUnlimited;
  int64_t maxDetections = kUnlimited;
};

/// The core only knows "above". x >= threshold is x > justBelow(threshold).
inline float justBelow(float threshold) {
  return std::nextafter(threshold, -std::numeric_limits<float>::infinity());
}

struct SoftRules {
  enum class Method : uint8_t { kHard, kLinear, kGaussian };

  Method method;
  float iouThreshold;
  float sigma;
  float minScore;
  /// Added to each side of a box and of an intersection.
  float offset;
};

/// NMSMatch adds it to each union.
inline constexpr float kMatchGuard = 1e-10F;

}  // namespace graft::ops::nms
