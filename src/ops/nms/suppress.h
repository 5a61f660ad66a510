// Greedy NMS over the candidates of one image: the core of every NMS op.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "ops/nms/candidates.h"

namespace graft::ops::nms {

/// Two opposite corners, in either order.
struct Box {
  float x1, y1, x2, y2;

  static Box fromCentre(float x, float y, float width, float height) {
    return {x - width * 0.5F, y - height * 0.5F, x + width * 0.5F, y + height * 0.5F};
  }

  Box ordered() const {
    return {std::min(x1, x2), std::min(y1, y2), std::max(x1, x2), std::max(y1, y2)};
  }
};

struct Detection : Candidate {
  Box corners;
};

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

/// Decodes boxes. Only those of the candidates that NMS reaches are asked for.
class BoxSource {
 public:
  virtual ~BoxSource() = default;
  virtual void decode(std::span<const Candidate> candidates, Box* boxes) const = 0;
};

/// Returns the kept candidates, best first. A box with a NaN coordinate has IoU 0 with any other.
/// The cost is the candidates reached times the boxes kept in their class.
std::vector<Detection> suppress(Candidates& candidates, const BoxSource& boxes, const Rules& rules);

/// The same, with the boxes from `Box decode(const Candidate&)`.
template <class Decode>
  requires std::is_invocable_r_v<Box, Decode, Candidate>
std::vector<Detection> suppress(Candidates& candidates, const Decode& decode, const Rules& rules) {
  struct Source final : BoxSource {
    explicit Source(const Decode& decodeOne) : one(decodeOne) {}
    void decode(std::span<const Candidate> chunk, Box* boxes) const override {
      std::ranges::transform(chunk, boxes, one);
    }
    const Decode& one;
  };
  return suppress(candidates, Source(decode), rules);
}

}  // namespace graft::ops::nms
