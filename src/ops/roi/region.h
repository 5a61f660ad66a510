// Where RoIAlign samples: the maths of all its variants.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops::roi {

/// Samples from `first` up to `end`.
struct Run {
  int32_t first, end;
};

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

  /// The samples of the bin that begins at `from` that may touch an axis of `size` pixels. So a
  /// huge region costs no more than the map.
  GRAFT_HOST_DEVICE Run onMap(float from, int32_t size) const {
    if (samples <= 16 || !(bin > 1)) return {0, samples};
    const auto all = static_cast<float>(samples);
    const float spacing = bin / all;
    const float past = (static_cast<float>(size) - from) / spacing + 3;
    return {static_cast<int32_t>(confine((-1 - from) / spacing - 3, 0, all)),
            static_cast<int32_t>(confine(past, 0, all))};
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
  float minSize = 1;
  bool clockwise = false;

  /// From x1, y1, x2, y2.
  GRAFT_HOST_DEVICE Region upright(const float* box, float scale) const {
    const float left = box[0] * scale - shift;
    const float top = box[1] * scale - shift;
    const float across = larger(minSize, box[2] * scale - shift - left);
    const float down = larger(minSize, box[3] * scale - shift - top);
    return {Side::of(top, down, height, ratio), Side::of(left, across, width, ratio)};
  }

  /// From the centre, the size and the angle.
  GRAFT_HOST_DEVICE Region rotated(const float* box, float scale) const {
    const float across = larger(minSize, box[2] * scale);
    const float down = larger(minSize, box[3] * scale);
    const float angle = clockwise ? -box[4] : box[4];
    return {Side::of(-down / 2, down, height, ratio),
            Side::of(-across / 2, across, width, ratio),
            box[1] * scale - shift,
            box[0] * scale - shift,
            cosf(angle),
            sinf(angle)};
  }
};

/// Of one region, where each sample is visited whether it lies on the map or not.
GRAFT_HOST_DEVICE inline int64_t sampleLimit(int64_t pixels) {
  return (int64_t{1} << 20) + 16 * pixels;
}

/// How a box meets a feature pyramid.
struct Pyramid {
  float finestScale = 56;
  /// If positive, a box grows by it about its centre.
  float factor = -1;

  GRAFT_HOST_DEVICE int32_t levelOf(const float* box, bool rotated, int32_t levels) const {
    const float area = rotated ? box[2] * box[3] : (box[2] - box[0]) * (box[3] - box[1]);
    const float level = floorf(log2f(sqrtf(area) / finestScale + 1e-6F));
    return static_cast<int32_t>(confine(level, 0, static_cast<float>(levels - 1)));
  }

  GRAFT_HOST_DEVICE void grow(float* box, bool rotated) const {
    if (!(factor > 0)) return;
    for (int axis = 0; axis < 2; ++axis) {
      if (rotated) {
        box[2 + axis] *= factor;
      } else {
        const float centre = (box[axis] + box[2 + axis]) / 2;
        const float half = (box[2 + axis] - box[axis] + 1) * factor / 2;
        box[axis] = centre - half + 0.5F;
        box[2 + axis] = centre + half - 0.5F;
      }
    }
  }
};

/// Calls visit(number, row, column) for the centre of a box of cy, cx, w, h and angle; and if there
/// are 5 points, for its corners.
template <class Visit>
GRAFT_HOST_DEVICE void forEachBoxPoint(const float* box, float scale, int64_t points,
                                       const Visit& visit) {
  const float angle = points > 1 ? -box[4] : 0;
  const Region frame{{}, {}, box[0] * scale, box[1] * scale, cosf(angle), sinf(angle)};
  visit(0, frame.originY, frame.originX);
  for (int64_t corner = 1; corner < points; ++corner) {
    const float u = box[2] * scale * (corner % 2 == 0 ? 0.5F : -0.5F);
    const float v = box[3] * scale * (corner > 2 ? 0.5F : -0.5F);
    visit(corner, frame.row(v, u), frame.column(v, u));
  }
}

}  // namespace graft::ops::roi
