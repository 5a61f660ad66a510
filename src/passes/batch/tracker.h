// The state that the rules of the dynamic-batch pass share.
//
// A value with a batch axis holds, for each image, what the original computes for it alone. Every
// other value is as in the original, and that includes what is computed from shapes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/builder.h"
#include "passes/batch/dynamic_batch.h"
#include "support/error.h"

namespace graft::passes::batch {

/// Thrown by a rule that does not apply. The next kind of rule is tried, and then a Loop.
struct Refusal : std::exception {
  Refusal(std::string why, bool mixing) : reason(std::move(why)), mixes(mixing) {}
  /// Completes a sentence about the node.
  std::string reason;
  /// As it stands, the node would mix the images of a batch. If not, it is only not understood.
  bool mixes;
};

[[noreturn]] inline void refuse(std::string reason) { throw Refusal(std::move(reason), false); }
[[noreturn]] inline void refuseMixing(std::string reason = "works across the batch axis") {
  throw Refusal(std::move(reason), true);
}

/// The list of a value whose shape depends on the image in a way that no rule follows.
inline constexpr size_t kLost = SIZE_MAX;

/// The opset of everything but the plainest edits.
inline constexpr int64_t kRichOpset = 11;

/// int64 vectors: for each row its image, and for each image its rows and the first of them.
struct RowList {
  graph::Value* owners;
  graph::Value* counts;
  graph::Value* starts;
};

/// Rules add nodes freely, but their edits of the original wait until apply(): a node that ends up
/// in a Loop must stay as it was.
class Tracker {
 public:
  Tracker(graph::Rewriter& rewriter, const MeasuredShapes& measurement);

  graph::Builder& build() { return builder_; }
  graph::Rewriter& rewriter() { return builder_.rewriter(); }
  const BatchAxes& axes() const { return axes_; }
  const graph::ShapeTable::Entry& info(const graph::Value& value) const {
    return measurement_.shapes.at(value);
  }

  /// The shape that a value has in the export.
  const Shape& shape(const graph::Value& value) const;
  const Inputs& inputs() const { return measurement_.inputs; }
  int64_t exportBatch() const { return measurement_.inputs.batch(); }
  /// If so, shape() is only an example, and its sizes must not be written into the graph.
  bool hasOpenSize() const { return openSize_; }

  std::optional<BatchAxis> find(const graph::Value* value) const;
  /// Where the batch lies in the node's first input. Refuses the node if any other input has it.
  BatchAxis only(const graph::Node& node) const;
  /// Whether the axis holds the batch and nothing else.
  bool isPlain(const graph::Value& value, BatchAxis at) const;
  /// Records where the batch lies in all outputs of the node, or in one value.
  void mark(const graph::Node& node, BatchAxis at);
  void mark(const graph::Value& value, BatchAxis at) { axes_[value.name()] = at; }

  void setInput(graph::Node& node, size_t index, graph::Value* value);
  void setAttribute(graph::Node& node, const graph::Attribute& attribute);
  /// `replacement` is new, and is not computed from `old`.
  void replace(graph::Value& old, graph::Value* replacement);
  /// Forgets the edits and marks of the node that a rule has just refused.
  void undo(const graph::Node& node);
  void apply(const std::function<bool(const graph::Node&)>& wanted);
  /// Removes what is unused. The lists are then gone.
  void sweep();

  void needOpset(int64_t opset) { opset_ = std::max(opset_, opset); }
  int64_t neededOpset() const { return opset_; }

  /// The batch size at run time, as a vector of one int64.
  graph::Value* batchSize();
  /// A vector of `length` ones, with the batch size at `position`.
  graph::Value* batchAt(size_t position, size_t length);
  /// One image's share of an operand that the export laid out for its own batch size.
  graph::Value* shareOfOne(graph::Value& operand, BatchAxis at);
  /// That share, repeated for the batch at run time.
  graph::Value* repeated(graph::Value& operand, BatchAxis at);

  size_t addList(graph::Value* owners);
  const RowList& list(size_t id) const { return lists_.at(id - 1); }

 private:
  struct Edit {
    const graph::Node* node;
    std::function<void()> run;
  };

  Tensor evaluate(const graph::Value& value);

  graph::Builder builder_;
  const MeasuredShapes& measurement_;
  bool openSize_;
  BatchAxes axes_;
  std::vector<Edit> edits_;
  std::vector<RowList> lists_;
  graph::Value* batchSize_ = nullptr;
  int64_t opset_ = 0;
};

/// An axis that may count from the end, as an index.
size_t axisIndex(int64_t axis, size_t rank);
/// A vector of zeros with a 1 at `position`; with `invert`, the other way round.
Shape oneHot(size_t position, size_t length, bool invert = false);

}  // namespace graft::passes::batch
