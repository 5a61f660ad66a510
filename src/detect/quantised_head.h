// A quantiser that gives boxes and scores one scale rounds every score to 0 or to more than 1.
#pragma once

#include <optional>

#include "graph/rewriter.h"

namespace graft::detect {

/// The value before such a step, or `value` itself.
const graph::Value& beforeCoarseQuantisation(const graph::Value& value);

/// The size of such a step, on the head or on the scores that its last Concat joins.
std::optional<float> coarseScoreStep(const graph::Value& head);

/// Gives the head's last Concat the scores from before such a step.
void refineScores(graph::Rewriter& rewriter, const graph::Value& head);

}  // namespace graft::detect
