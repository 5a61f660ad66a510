#include "verify/choices.h"

#include <algorithm>

namespace graft::verify {

using graph::Node;
using graph::Value;

bool usesAny(const Node& node, const ValueSet& values) {
  return std::ranges::any_of(node.dependencies(),
                             [&](const Value* v) { return values.contains(v); });
}

bool chooses(const Node& node) {
  bool found = node.op().find("NMS") != std::string::npos ||
               node.isAnyOf({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero",
                             "SoftNonMaxSuppression", "TopK"});
  for (const Node::Nested& inner : node.nested()) {
    found |= std::ranges::any_of(inner.graph->nodes(),
                                 [](const Node* nested) { return chooses(*nested); });
  }
  return found;
}

ValueSet dependingOnInputs(const graph::Model& model) {
  ValueSet values;
  for (const graph::Declaration* feed : model.graph().feeds()) values.insert(feed->value);
  for (const Node* node : model.graph().nodes()) {
    if (node->isAnyOf({"Shape", "Size"}) || !usesAny(*node, values)) continue;
    values.insert(node->outputs().begin(), node->outputs().end());
  }
  values.erase(nullptr);
  return values;
}

ValueSet downstreamOf(const graph::Model& model, const std::function<bool(const Node&)>& starts) {
  ValueSet values;
  for (const Node* node : model.graph().nodes()) {
    if (starts(*node) || usesAny(*node, values)) {
      values.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  values.erase(nullptr);
  return values;
}

std::vector<const Value*> lastBefore(const graph::Model& model, const onnx::GraphProto& original,
                                     const ValueSet& after) {
  const auto leadsOn = [&](const graph::Use& use) {
    return std::ranges::any_of(use.node->outermost().outputs(),
                               [&](const Value* v) { return after.contains(v); });
  };
  std::vector<const Value*> values;
  for (const auto& node : original.node()) {
    for (const std::string& name : node.output()) {
      const Value* value = model.graph().find(name);
      if (value != nullptr && !after.contains(value) &&
          (value->isOutput() || std::ranges::any_of(value->uses(), leadsOn))) {
        values.push_back(value);
      }
    }
  }
  return values;
}

}  // namespace graft::verify
