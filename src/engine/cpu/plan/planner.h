// Makes a plan, node by node. A converter asks it for its node's inputs, adds steps, and gives the
// outputs. A value is either known already, or a view of a buffer.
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
  const Constant* knownValue(int value) const;
  /// `batch` is a guess; the plan is right with any.
  Plan finish(std::span<const Subgraph::Port> outputs, int64_t batch);

  // For converters. Numbers are those of the node's inputs and outputs.

  const Node& node() const { return *node_; }
  int64_t threads() const { return threads_; }
  bool has(size_t input) const { return node_->input(input) != kAbsent; }
  Dims dims(size_t input) const { return shapeOf(input).dims; }
  /// Throws unless it is known.
  const Constant& known(size_t input) const;
  /// A list that older opsets have in an attribute, and newer ones in an input. Empty if absent.
  std::span<const int64_t> integers(std::string_view attribute, size_t input) const;

  /// A known value becomes a buffer.
  View view(size_t input) { return viewOf(valueOf(input)); }
  View viewOf(int value);
  View viewOf(Constant constant);
  /// A tensor [N,C,W] gets a height of 1.
  View asImages(size_t input);
  /// The same with dense channels, for which it may be copied; later users then find the copy.
  View images(size_t input);

  /// For ops that only look at their input anew: its view, even if it is known, and the output from
  /// a view that is made of that.
  View shapeOf(size_t input) const;
  void giveView(size_t output, const View& view);
  void give(size_t output, const View& view);
  void give(size_t output, Constant known);

  /// A new buffer.
  View fresh(const Dims& dims, const Dims& order);
  /// The first view is written. Nothing is added if that is empty.
  void add(Work work, std::vector<View> views);
  void copy(const View& to, const View& from);
  /// A copy in a new buffer.
  View arranged(const View& view, const Dims& order);
  /// A copy is made only where needed.
  View reshaped(const View& view, const Dims& dims);

  /// With each element rounded to float16.
  View roundedToHalf(const View& view);

  /// Moves a whole buffer into another, so that the steps that write it, even those that have been
  /// added, write there. Each `width` floats of it begin `pitch` after the last. Fails, and changes
  /// nothing, if a view could not follow. Views that the caller holds become stale.
  bool move(int buffer, int64_t width, const View& to, int64_t pitch);
  int64_t sizeOf(int buffer) const { return plan_.buffers[buffer].size; }

 private:
  struct Value {
    const Constant* known = nullptr;
    View view;
  };

  int valueOf(size_t input) const;
  void bind(int value, const View& view);
  /// `halves` is a buffer of float16, in the order given.
  void writeHalves(int halves, View view, const Dims& order);
  View readHalves(int halves, const Dims& dims, const Dims& order);
  int addBuffer(Plan::Buffer buffer);

  int64_t threads_;
  const Node* node_ = nullptr;
  Plan plan_;
  std::vector<Value> values_;
  std::deque<Constant> computed_;
  /// For each buffer the values and the steps that look at it.
  struct Users {
    std::vector<int> values;
    std::vector<size_t> steps;
  };
  std::vector<Users> users_;
};

}  // namespace graft::engine::cpu
