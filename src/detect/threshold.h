// The score thresholds inside a model, which would override a lower one that the user asks for.
#pragma once

#include "detect/head.h"

namespace graft::detect {

/// Lowers each threshold above `confidence` to it: those of NMS nodes, and comparisons of scores
/// with a constant. `head` is the final head of the outputs. Throws if a threshold lies in an
/// engine, or if a comparison may or may not be one.
void lowerThresholds(graph::Model& model, const Head& head, float confidence);

/// Whether the main graph has an op that findThresholdNodes() looks at. This needs no head.
bool mayHaveThresholdNodes(const graph::Model& model);

/// The comparisons and other plain nodes whose threshold lowerThresholds() may have to change.
std::vector<const graph::Node*> findThresholdNodes(const graph::Model& model, const Head& head);

}  // namespace graft::detect
