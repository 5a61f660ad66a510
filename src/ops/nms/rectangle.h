// The exact overlap of two oriented rectangles, without branches or a list of vertices.
#pragma once

#include "ops/nms/box.h"

namespace graft::ops::nms {

struct Rectangle {
  float x, y, halfWidth, halfHeight, cos, sin;

  /// A box with next to no area gets a NaN centre, and so overlaps nothing.
  GRAFT_HOST_DEVICE static Rectangle of(const RotatedBox& box) {
    return {box.width * box.height >= 1e-14F ? box.x : NAN,
            box.y,
            fabsf(box.width) / 2,
            fabsf(box.height) / 2,
            cosf(box.angle),
            sinf(box.angle)};
  }

  /// Of a circle around it, with room for rounding.
  GRAFT_HOST_DEVICE float radius() const {
    return 1.001F * sqrtf(halfWidth * halfWidth + halfHeight * halfHeight);
  }

  /// In this rectangle's own frame: the integral of x dy along an edge whose points are each moved
  /// to the nearest point of the rectangle. Over a closed outline that is the area that they share.
  GRAFT_HOST_DEVICE float sweep(float x0, float y0, float x1, float y1) const {
    const float from = confine(y0, -halfHeight, halfHeight);
    const float to = confine(y1, -halfHeight, halfHeight);
    const float first = x0 + confine((from - y0) / (y1 - y0), 0, 1) * (x1 - x0);
    const float last = x0 + confine((to - y0) / (y1 - y0), 0, 1) * (x1 - x0);
    const float low = smaller(first, last);
    const float high = larger(first, last);
    const float left = confine(low, -halfWidth, halfWidth);
    const float right = confine(high, -halfWidth, halfWidth);
    const float before = smaller(high, -halfWidth) - smaller(low, -halfWidth);
    const float after = larger(high, halfWidth) - larger(low, halfWidth);
    const float length = before + (right - left) + after;
    const float mean =
        ((after - before) * halfWidth + (right - left) * (left + right) / 2) / length;
    return (to - from) * (length > 0 ? mean : left);
  }

  /// 0 if either has a NaN in it.
  GRAFT_HOST_DEVICE float iou(const Rectangle& other) const {
    const float cx = (other.x - x) * cos + (other.y - y) * sin;
    const float cy = (other.y - y) * cos - (other.x - x) * sin;
    const float c = other.cos * cos + other.sin * sin;
    const float s = other.sin * cos - other.cos * sin;
    const float ux = other.halfWidth * c;
    const float uy = other.halfWidth * s;
    const float vx = -other.halfHeight * s;
    const float vy = other.halfHeight * c;
    const float ax = cx - ux - vx, ay = cy - uy - vy;
    const float bx = cx + ux - vx, by = cy + uy - vy;
    const float dx = cx + ux + vx, dy = cy + uy + vy;
    const float ex = cx - ux + vx, ey = cy - uy + vy;
    const float own = 4 * halfWidth * halfHeight;
    const float others = 4 * other.halfWidth * other.halfHeight;
    const float shared = confine(sweep(ax, ay, bx, by) + sweep(bx, by, dx, dy) +
                                     sweep(dx, dy, ex, ey) + sweep(ex, ey, ax, ay),
                                 0, smaller(own, others));
    // Where an axis separates them, the integral is only nearly 0.
    const float gap = larger(larger(fabsf(cx) - halfWidth - fabsf(ux) - fabsf(vx),
                                    fabsf(cy) - halfHeight - fabsf(uy) - fabsf(vy)),
                             larger(fabsf(cx * c + cy * s) - other.halfWidth -
                                        fabsf(halfWidth * c) - fabsf(halfHeight * s),
                                    fabsf(cy * c - cx * s) - other.halfHeight -
                                        fabsf(halfWidth * s) - fabsf(halfHeight * c)));
    return gap < 0 ? larger(shared / (own + others - shared), 0.0F) : 0;
  }
};

}  // namespace graft::ops::nms
