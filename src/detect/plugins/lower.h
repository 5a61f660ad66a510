// Rewrites the NMS plugins of NVIDIA and MMDeploy, and our own op, to standard ops with the same
// outputs.
#pragma once

#include <string>
#include <vector>

#include "passes/measure.h"
#include "support/error.h"

namespace graft::detect {

/// Raises the opset where it must. Returns the nodes that were rewritten, as phrases.
std::vector<std::string> lowerNms(graph::Model& model, const passes::MeasuredShapes& measurement,
                                  Warnings& warnings);

/// Whether lowerNms() rewrites this node.
bool canLower(graph::Node& node);

/// Inputs for such a node, of the shapes and types in `shapes`, that are full of overlapping boxes.
std::vector<Tensor> crowdedInputs(graph::Node& node, const graph::ShapeTable& shapes);

}  // namespace graft::detect
