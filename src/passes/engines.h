// Engine nodes in a graph: finding them, and turning them back into their subgraphs.
#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace graft::passes {

std::vector<graph::Node*> findEngines(const graph::Model& model);
/// Whether one of them is for a target other than the CPU.
bool needsTensorRt(const graph::Model& model);

/// Throws if the node is damaged, or of a newer format.
graph::Model subgraphOf(const graph::Node& engine);

/// ORT takes the types of an Engine's outputs from the graph. This declares those again that an
/// edit has left undeclared.
void declareEngineOutputs(onnx::GraphProto& graph);

/// Returns the nodes that were replaced, as phrases.
std::vector<std::string> expandEngines(graph::Model& model);

}  // namespace graft::passes
