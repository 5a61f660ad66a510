// The kinds of NMS in which each chosen box visits all that are left.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ops/nms/suppress.h"

namespace graft::ops::nms {

/// The chosen boxes in turn, with their decayed scores. `boxes` has four corners for each score.
std::vector<Candidate> suppressSoftly(const float* boxes, std::span<const float> scores,
                                      const SoftRules& rules);

/// Pairs of a keeper that scores above `scoreThreshold`, and a box that it is the first to overlap
/// by `iouThreshold` or more.
std::vector<std::array<int32_t, 2>> match(const float* boxes, std::span<const Candidate> ranked,
                                          float iouThreshold, float scoreThreshold);

}  // namespace graft::ops::nms
