// Makes a plan, node by node. A converter asks it for its node's inputs, adds steps, and gives the
// outputs. Every value is a view of a buffer. If a node's inputs are all known, as shapes are, its
// steps run at once and its outputs are known too.
#pragma once

#include <deque>

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

class Planner {
 public:
  /// `threads` is the size of the pool that will run the plan.
  Planner(const Constants& constants, int64_t threads);

  void feed(int value, Constant known);
  void feed(Subgraph::Port port, size_t input, const Dims& dims);
  /// Calls the node's converter. Errors name the node.
  void convert(const Node& node);
  /// Throws unless it is known.
  const Constant& contentsOf(int value);
  /// `batch` is a guess; the plan is right with any.
  Plan finish(std::span<const Subgraph::Port> outputs, int64_t batch);

  // For converters. Indices are those of the node's inputs and outputs.

  const Node& node() const { return *node_; }
  int64_t threads() const { return threads_; }
  bool has(size_t input) const { return node_->input(input) != kAbsent; }
  Dims dims(size_t input) { return view(input).dims; }
  bool isKnown(size_t input) const { return has(input) && isKnownValue(valueOf(input)); }
  /// Throws unless it is known. Integers of any type come as int64.
  const Constant& known(size_t input);
  /// Of an input that is one known integer.
  int64_t integer(size_t input);
  /// A list that older opsets have in an attribute, and newer ones in an input. Empty if absent.
  std::span<const int64_t> integers(std::string_view attribute, size_t input);

  View view(size_t input) { return viewOf(valueOf(input)); }
  View viewOf(int value);
  View viewOf(Constant constant);
  /// A tensor [N,C,W] gets a height of 1.
  View asImages(size_t input);
  /// The same with dense channels, for which it may be copied; later users then find the copy.
  View images(size_t input);

  /// An output that the node lacks is dropped.
  void give(size_t output, const View& view);

  /// A new buffer.
  View fresh(const Dims& dims, const Dims& order, ElementType type = kFloat32);
  /// The first view is written. Nothing is added if that is empty.
  void add(KernelCall call, std::vector<View> views);
  /// `from` is broadcast and cast.
  void copy(const View& to, const View& from);
  /// A copy in a new buffer.
  View arranged(const View& view, const Dims& order);
  /// These two copy only where needed.
  View reshaped(const View& view, const Dims& dims);
  View cast(const View& view, ElementType type);

  /// Moves a whole buffer into another, so that the steps that write it, even those that have been
  /// added, write there. Each `width` elements of it begin `pitch` after the last. Fails, and
  /// changes nothing, if a view could not follow. Views that the caller holds become stale.
  bool move(int buffer, int64_t width, const View& to, int64_t pitch);
  int64_t sizeOf(int buffer) const { return plan_.buffers[buffer].size; }

 private:
  /// Either may be absent until it is needed.
  struct Value {
    const Constant* contents = nullptr;
    View view;
  };

  /// The values and the steps that look at a buffer.
  struct Users {
    std::vector<int> values;
    std::vector<size_t> steps;
  };

  int valueOf(size_t input) const;
  bool isKnownValue(int value) const;
  void bind(int value, const View& view);
  View addBuffer(Plan::Buffer buffer, View view);
  void evaluate(size_t firstStep, size_t firstBuffer);
  void dropUnusedConstants();

  int64_t threads_;
  const Node* node_ = nullptr;
  Plan plan_;
  std::vector<Value> values_;
  std::deque<Constant> computed_;
  std::vector<Users> users_;
};

}  // namespace graft::engine::cpu
