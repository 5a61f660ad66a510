// The node that a rewrite for TensorRT works on.
#pragma once

#include <vector>

#include "compile/value_info.h"
#include "graph/builder.h"

namespace graft::compiler {

using Values = std::vector<graph::Value*>;

/// Its edits return true, so that a rewrite can end with one.
struct Edit {
  graph::Builder& build;
  graph::Node& node;
  const ValueInfo& info;

  graph::Value* input(size_t index = 0) const { return &node.input(index); }
  Values inputs() const { return {node.inputs().begin(), node.inputs().end()}; }
  ElementType type() const { return info.type(node.input(0)); }
  /// -1 if it is unknown.
  int64_t rank(size_t index = 0) const { return info.rank(node.input(index)); }
  /// A scalar of the first input's type, which must be known.
  graph::Value* number(float value) const;

  /// The outputs of a new node that has this one's op and attributes, and by default as many
  /// outputs.
  Values copy(Values operands, size_t outputs = 0) const;

  bool set(graph::Attribute attribute) const;
  bool remove(std::string_view attribute) const;
  bool setInput(size_t index, graph::Value* value) const;
  bool keepInputs(size_t count) const;
  /// New values take the place of the node's first outputs; null for one that is unused.
  bool replaceWith(const Values& outputs) const;
  /// Casts the inputs of one type to another, and such outputs back.
  bool computeIn(ElementType from, ElementType to) const;
};

/// Puts the ops by which ONNX defines the node in its place, if `takes` holds for each of them.
bool expandFunction(const Edit& edit, const std::function<bool(std::string_view op)>& takes);

}  // namespace graft::compiler
