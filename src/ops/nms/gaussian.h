// ProbIoU: the overlap of two oriented boxes as that of their Gaussians.
#pragma once

#include "ops/nms/box.h"

namespace graft::ops::nms {

inline constexpr float kProbIouGuard = 1e-7F;

/// From the Bhattacharyya distance's term for the centres, the determinant of the summed
/// covariances, and the root of each one's own. NaN stays NaN.
GRAFT_HOST_DEVICE inline float probIou(float centres, float determinant, float root,
                                       float otherRoot) {
  constexpr float kGuard = kProbIouGuard;
  const float shapes = logf(determinant / (4 * root * otherRoot + kGuard) + kGuard);
  const float distance = smaller(100.0F, larger(kGuard, centres + shapes / 2));
  return 1 - sqrtf(1 - expf(-distance) + kGuard);
}

/// The mean, the covariance [[a, c], [c, b]], and the root of its determinant.
struct Gaussian {
  float x, y, a, b, c, root;

  GRAFT_HOST_DEVICE static Gaussian of(const RotatedBox& box) {
    const float p = box.width * box.width / 12;
    const float q = box.height * box.height / 12;
    const float cos = cosf(box.angle);
    const float sin = sinf(box.angle);
    return {box.x,
            box.y,
            p * cos * cos + q * sin * sin,
            p * sin * sin + q * cos * cos,
            (p - q) * sin * cos,
            fabsf(box.width * box.height) / 12};
  }

  GRAFT_HOST_DEVICE float iou(const Gaussian& other) const {
    const float dx = x - other.x;
    const float dy = y - other.y;
    const float sumA = a + other.a;
    const float sumB = b + other.b;
    const float sumC = c + other.c;
    const float determinant = sumA * sumB - sumC * sumC;
    const float form = sumA * (dy * dy) + sumB * (dx * dx) - (sumC + sumC) * (dx * dy);
    return probIou(form / (4 * (determinant + kProbIouGuard)), determinant, root, other.root);
  }
};

}  // namespace graft::ops::nms
