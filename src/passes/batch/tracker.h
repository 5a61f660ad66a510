// The state that the rules of the dynamic-batch pass share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/builder.h"
#include "passes/batch/dynamic_batch.h"
#include "support/error.h"

namespace graft::passes::batch {

class Tracker {
 public:
  Tracker(graph::Rewriter& rewriter, const Inputs& inputs, graph::ShapeTable& shapes);

  graph::Builder& build() { return builder_; }
  graph::Rewriter& rewriter() { return builder_.rewriter(); }
  const BatchAxes& axes() const { return axes_; }

  /// The shape that a value has in the export.
  const Shape& shape(const graph::Value& value) const { return shapes_.of(value); }
  int64_t exportBatch() const { return inputs_.batch(); }
  /// If so, shape() is only an example, and its sizes must not be written into the graph.
  bool hasOpenSize() const { return inputs_.hasOpenSize(); }

  std::optional<BatchAxis> find(const graph::Value* value) const;
  /// Where the batch lies in the node's first input. Refuses the node if any other input has it.
  BatchAxis only(const graph::Node& node) const;
  /// Whether the axis holds the batch and nothing else.
  bool isPlain(const graph::Value& value, BatchAxis at) const {
    return shape(value)[at.axis] == exportBatch();
  }
  /// Records where the batch lies in all outputs of the node.
  void mark(const graph::Node& node, BatchAxis at);

  /// Replaces a value by one that has the same shape and batch axis.
  void replace(graph::Value& old, graph::Value& replacement);

  /// The batch size at run time, as a vector of one int64.
  graph::Value* batchSize();
  /// One image's share of an operand that the export laid out for its own batch size.
  graph::Value* shareOfOne(const graph::Node& node, graph::Value& operand, size_t axis);
  /// That share, repeated for the batch at run time.
  graph::Value* repeated(const graph::Node& node, graph::Value& operand, size_t axis);

 private:
  graph::Builder builder_;
  const Inputs& inputs_;
  graph::ShapeTable& shapes_;
  BatchAxes axes_;
  graph::Value* batchSize_ = nullptr;
};

[[noreturn]] void refuse(const graph::Node& node, std::string_view reason);

/// An axis that may count from the end, as an index.
size_t axisIndex(const graph::Node& node, int64_t axis, size_t rank);

/// A rule gets a node of which an input has the batch. It marks the outputs, and mends the node.
using Rule = void (*)(graph::Node&, Tracker&);
using Rules = std::unordered_map<std::string_view, Rule>;

void addArithmeticRules(Rules& rules);
void addLayoutRules(Rules& rules);

/// For ops that treat the entries of the first axis separately, as layers and plugins do.
void followFirstAxis(graph::Node& node, Tracker& tracker);

}  // namespace graft::passes::batch
