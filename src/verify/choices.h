// Where a model decides between candidates. After such a node, a change in the last digit can
// change whole rows, so values cannot be compared place by place.
#pragma once

#include <unordered_set>

#include "graph/model.h"

namespace graft::verify {

/// TopK, ArgMax, NMS and the like, also inside the node's nested graphs.
bool chooses(const graph::Node& node);

using ValueSet = std::unordered_set<const graph::Value*>;

/// Whether the node takes one of the values, or its nested graphs capture one.
bool usesAny(const graph::Node& node, const ValueSet& values);

/// The values of the main graph whose contents depend on its inputs, not only on their shapes.
ValueSet dependingOnInputs(const graph::Model& model);

/// The outputs of the nodes for which `starts` holds, and all that is computed from them.
ValueSet downstreamOf(const graph::Model& model,
                      const std::function<bool(const graph::Node&)>& starts);

/// The values that `original` computes too, and that are not among `after`, but outputs or used
/// for those.
std::vector<const graph::Value*> lastBefore(const graph::Model& model,
                                            const onnx::GraphProto& original,
                                            const ValueSet& after);

}  // namespace graft::verify
