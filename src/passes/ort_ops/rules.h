// The rules of lowerOrtOps(), by family, and what they share.
#pragma once

#include "passes/substitute/rule.h"

namespace graft::passes::ort {

inline constexpr const char* kDomain = "com.microsoft";

void addLayerRules(Rules& rules);
void addActivationRules(Rules& rules);
void addNormRules(Rules& rules);
void addAttentionRules(Rules& rules);
void addQuantisedRules(Rules& rules);

/// The check of a rule that needs the type of one input, and `opset`.
std::function<Verdict(const NodeContext&)> typed(int64_t opset, size_t input = 0);

inline graph::Value* scalar(graph::Builder& build, float value, ElementType type) {
  return build.constant(Tensor::of<float>({}, {value}).cast(type));
}

/// `value` plus an input of the node, unless that is omitted.
inline graph::Value* plusInput(graph::Builder& build, graph::Value* value,
                               const NodeContext& context, size_t input) {
  graph::Value* term = context.node.optionalInput(input);
  return term == nullptr ? value : build.add(value, term);
}

/// Those of the node's attributes that have one of these names.
std::vector<graph::Attribute> attributesNamed(const graph::Node& node,
                                              std::initializer_list<std::string_view> names);

inline bool isUsed(const graph::Node& node, size_t output) {
  const graph::Value* value = output < node.outputs().size() ? node.outputs()[output] : nullptr;
  return value != nullptr && (value->isOutput() || !value->uses().empty());
}

}  // namespace graft::passes::ort
