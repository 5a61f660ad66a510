// Engine nodes in a graph: finding them, and turning them back into their subgraphs.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/model.h"

namespace graft::passes {

std::vector<graph::Node*> findEngines(const graph::Model& model);
/// Whether one of them is for a target other than the CPU.
bool needsTensorRt(const graph::Model& model);
/// Whether one of them has a range for the contents of an input.
bool takesShapeTensors(const graph::Model& model);
/// Whether one of them runs with Graft's own CPU kernels; and whether with bfloat16.
bool hasNativeEngine(const graph::Model& model);
bool usesBf16(const graph::Model& model);
/// Whether one of those has quantisers.
bool hasQuantisedEngine(const graph::Model& model);

/// Throws if the node is damaged, or of a newer format.
graph::Model subgraphOf(const graph::Node& engine);

/// ORT takes the types of an Engine's outputs from the graph. This declares those again that an
/// edit has left undeclared.
void declareEngineOutputs(onnx::GraphProto& graph);

/// Makes these float32 values, where an engine computes them inside, outputs of that engine.
void exposeInEngines(onnx::GraphProto& graph, std::span<const std::string> names);
/// The same for values of any types.
void exposeInEngines(onnx::GraphProto& graph, std::map<std::string, ElementType> wanted);

/// Returns the nodes that were replaced, as phrases.
std::vector<std::string> expandEngines(graph::Model& model);

}  // namespace graft::passes
