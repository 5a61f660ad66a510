// Mends what scripts and converters get wrong in a file without touching what it computes.
#pragma once

#include <vector>

#include "graft/finding.h"
#include "graph/model.h"

namespace graft::passes {

/// Duplicate metadata, lists in a form that the opset does not have, and declared types and sizes
/// that contradict the graph. Returns what it mended. The graph must be sorted.
std::vector<Finding> repairFile(graph::Model& model);

}  // namespace graft::passes
