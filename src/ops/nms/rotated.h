// Greedy NMS over oriented boxes, by the overlap of their Gaussians (ProbIoU).
#pragma once

#include <functional>
#include <vector>

#include "ops/nms/suppress.h"

namespace graft::ops::nms {

struct RotatedBox {
  float x, y, width, height, angle;
};

/// The kept candidates, best first. Of the rules, the offsets and the limit per class do not apply.
/// A box with a NaN in it overlaps no other.
std::vector<Candidate> suppressRotated(Candidates& candidates,
                                       const std::function<RotatedBox(const Candidate&)>& decode,
                                       const Rules& rules);

}  // namespace graft::ops::nms
