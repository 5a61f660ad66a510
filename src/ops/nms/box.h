// Upright boxes, and the ways in which tensors code them.
#pragma once

#include "ops/common/maths.h"

namespace graft::ops::nms {

/// Two opposite corners, in either order.
struct Box {
  float x1, y1, x2, y2;

  GRAFT_HOST_DEVICE static Box fromCentre(float x, float y, float width, float height) {
    return {x - width * 0.5F, y - height * 0.5F, x + width * 0.5F, y + height * 0.5F};
  }

  GRAFT_HOST_DEVICE Box ordered() const {
    return {smaller(x2, x1), smaller(y2, y1), larger(x2, x1), larger(y2, y1)};
  }

  /// Of the corners as given, which keeps a NaN. `offset` is added to each side.
  GRAFT_HOST_DEVICE float area(bool anyOrder, float offset) const {
    return ((anyOrder ? fabsf(x2 - x1) : x2 - x1) + offset) *
           ((anyOrder ? fabsf(y2 - y1) : y2 - y1) + offset);
  }
};

/// Four numbers that are corners, or a centre and a size.
GRAFT_HOST_DEVICE inline Box decode(const Box& raw, bool centres) {
  return centres ? Box::fromCentre(raw.x1, raw.y1, raw.x2, raw.y2) : raw;
}

/// The same, relative to an anchor.
GRAFT_HOST_DEVICE inline Box decode(const Box& delta, const Box& anchor, bool centres) {
  if (centres) {
    return Box::fromCentre(delta.x1 * anchor.x2 + anchor.x1, delta.y1 * anchor.y2 + anchor.y1,
                           anchor.x2 * expf(delta.x2), anchor.y2 * expf(delta.y2));
  }
  const Box a = delta.ordered();
  const Box b = anchor.ordered();
  return {a.x1 + b.x1, a.y1 + b.y1, a.x2 + b.x2, a.y2 + b.y2};
}

/// The centre and size, from those relative to a cell of x, y and stride.
GRAFT_HOST_DEVICE inline Box onGrid(const Box& raw, const float* cell) {
  const float stride = cell[2];
  return {(raw.x1 + cell[0]) * stride, (raw.y1 + cell[1]) * stride, expf(raw.x2) * stride,
          expf(raw.y2) * stride};
}

/// A positive angle turns clockwise where y points down.
struct RotatedBox {
  float x, y, width, height, angle;

  GRAFT_HOST_DEVICE static RotatedBox fromCorners(const Box& b, float angle) {
    return {(b.x1 + b.x2) / 2, (b.y1 + b.y2) / 2, b.x2 - b.x1, b.y2 - b.y1, angle};
  }
};

}  // namespace graft::ops::nms
