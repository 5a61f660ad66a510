// A rule puts other nodes in the place of one. Its check changes nothing, and whatever that accepts
// must be written.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/shapes.h"

namespace graft::passes {

using Values = std::vector<graph::Value*>;

/// What is known of a model while rules are applied to it.
struct ModelInfo {
  graph::ShapeTable shapes;
  /// Those shapes hold for every input, but for the batch and the counts of selected rows.
  bool fixedSizes = false;
  /// The opset that the user asked for, or 0.
  int64_t askedOpset = 0;
};

/// The node that a rule looks at.
struct NodeContext {
  graph::Node& node;
  const ModelInfo& info;

  graph::Value* input(size_t index) const { return &node.input(index); }
  ElementType type(size_t index) const { return info.shapes.at(node.input(index)).type; }
  /// -1 if it is unknown.
  int64_t rank(size_t index) const;
  /// kDynamic if it is unknown.
  int64_t size(size_t index, size_t axis) const;

  int64_t integer(std::string_view name, int64_t fallback) const {
    return node.intAttribute(name, fallback);
  }
  float real(std::string_view name, float fallback) const {
    return node.floatAttribute(name, fallback);
  }
  std::string text(std::string_view name, const std::string& fallback) const;
  /// A list of either kind of number. A single number makes a list of one.
  std::vector<double> numbers(std::string_view name) const;

  /// An input as float32; null if it is omitted.
  graph::Value* wide(graph::Builder& build, size_t index) const;
  /// A float32 result in the type of the first input.
  graph::Value* narrow(graph::Builder& build, graph::Value* result) const;
};

struct Verdict {
  /// The least opset that the new nodes need.
  int64_t opset = 0;
  /// If set, why the node stays.
  std::string refusal;
};

struct Rule {
  std::string op;
  /// "" stands for the standard one.
  std::vector<std::string> domains;
  /// For the support table.
  std::string form;
  std::function<Verdict(const NodeContext&)> check;
  /// Returns the values that take the place of the node's outputs; null for one that is unused.
  std::function<Values(graph::Builder&, const NodeContext&)> write;
};

using Rules = std::vector<Rule>;

/// The check of a rule that takes every node.
inline auto always(int64_t opset) {
  return [opset](const NodeContext&) { return Verdict{opset}; };
}

/// The same for a rule that calls `narrow`, which takes CastLike where the type is unknown.
inline auto narrowing(int64_t opset) {
  return [opset](const NodeContext& context) {
    return Verdict{context.type(0) == ElementType::kUnknown ? std::max<int64_t>(opset, 15) : opset};
  };
}

const Rule* findRule(const Rules& rules, const graph::Node& node);

/// Applies the rules in all graphs, and raises the opset where it must. Returns the nodes that were
/// replaced, as phrases.
std::vector<std::string> substitute(graph::Model& model, const Rules& rules, const ModelInfo& info,
                                    const std::string& prefix);

/// Reshapes to vectors of int64, joined. A size of 0 is taken as it stands. Needs opset 14.
graph::Value* shaped(graph::Builder& build, graph::Value* value, Values sizes);
/// 0, 1, ... as float32, each times `step`.
graph::Value* ramp(graph::Builder& build, graph::Value* count, float step);

}  // namespace graft::passes
