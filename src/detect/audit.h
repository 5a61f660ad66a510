// Holds detections against the definition of NMS, with no code in common with any NMS.
//
// Running a second NMS and comparing would fail on near-ties, where one rounding changes which box
// survives. So the audit asks whether these rows are a valid result: each is a candidate, they are
// in order, none suppresses another, and every other candidate has a reason to be absent.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "detect/head.h"
#include "detect/nms_plan.h"
#include "detect/rows.h"

namespace graft::detect {

/// `values` is one image's head as float32, and `grid` its grid, or empty. Numbers may be off by
/// the fraction `tolerance`. Returns the first fault, as a phrase.
std::optional<std::string> auditRows(std::span<const Row> rows, std::span<const float> values,
                                     std::span<const float> grid, const Head& head,
                                     const NmsPlan& plan, float tolerance);

/// A head of `boxes` candidates per image, with crowds of overlapping boxes on both sides of any
/// threshold. Pictures alone may well give no detections, and so test no NMS.
Tensor crowdedHead(const Head& head, int64_t batch, int64_t boxes);

}  // namespace graft::detect
