// Where RoIAlign samples: the maths of all its variants.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops::roi {

/// One side of a region, cut into bins of equally many samples.
struct Side {
  float start = 0;
  float bin = 0;
  int32_t samples = 0;

  /// `ratio` is the number of samples, or 0 for about one to a pixel. A side that is not finite, or
  /// whose samples float32 could not tell apart, has none.
  GRAFT_HOST_DEVICE static Side of(float start, float size, int32_t bins, int32_t ratio) {
    const float bin = size / static_cast<float>(bins);
    if (!(fabsf(start) < INFINITY && fabsf(bin) <= 0x1p24F)) return {};
    return {start, bin, ratio > 0 ? ratio : static_cast<int32_t>(ceilf(larger(bin, 0.0F)))};
  }

  GRAFT_HOST_DEVICE float binStart(int32_t index) const {
    return start + static_cast<float>(index) * bin;
  }

  /// From the start of any bin.
  GRAFT_HOST_DEVICE float offsetOf(int32_t sample) const {
    return (static_cast<float>(sample) + 0.5F) * bin / static_cast<float>(samples);
  }
};

/// A position (v, u) on the sides is turned, and then moved to the origin.
struct Region {
  Side y, x;
  float originY = 0, originX = 0;
  float cos = 1, sin = 0;

  GRAFT_HOST_DEVICE int64_t samples() const { return int64_t{y.samples} * x.samples; }
  GRAFT_HOST_DEVICE float row(float v, float u) const { return v * cos - u * sin + originY; }
  GRAFT_HOST_DEVICE float column(float v, float u) const { return v * sin + u * cos + originX; }
};

struct Rules {
  int32_t height = 1;
  int32_t width = 1;
  int32_t ratio = 0;
  /// Subtracted from scaled coordinates: 0.5 if they are aligned.
  float shift = 0;
  /// Of a scaled side.
  float leastSize = 1;
  bool clockwise = false;

  /// From x1, y1, x2, y2.
  GRAFT_HOST_DEVICE Region upright(const float* box, float scale) const {
    const float left = box[0] * scale - shift;
    const float top = box[1] * scale - shift;
    const float across = larger(leastSize, box[2] * scale - shift - left);
    const float down = larger(leastSize, box[3] * scale - shift - top);
    return {Side::of(top, down, height, ratio), Side::of(left, across, width, ratio)};
  }

  /// From the centre, the size and the angle.
  GRAFT_HOST_DEVICE Region rotated(const float* box, float scale) const {
    const float across = larger(leastSize, box[2] * scale);
    const float down = larger(leastSize, box[3] * scale);
    const float angle = clockwise ? -box[4] : box[4];
    return {Side::of(-down / 2, down, height, ratio),
            Side::of(-across / 2, across, width, ratio),
            box[1] * scale - shift,
            box[0] * scale - shift,
            cosf(angle),
            sinf(angle)};
  }
};

/// The level of a feature pyramid that serves a box of this area.
GRAFT_HOST_DEVICE inline int32_t levelOf(float area, float finestScale, int32_t levels) {
  const float level = floorf(log2f(sqrtf(area) / finestScale + 1e-6F));
  return static_cast<int32_t>(confine(level, 0, static_cast<float>(levels - 1)));
}

}  // namespace graft::ops::roi
