// The passes edit a subgraph or a plan only through these two, which keep the uses up to date.
#pragma once

#include <map>

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

class Rewriter {
 public:
  explicit Rewriter(Subgraph& graph);

  /// Calls visit(node) in order, for the nodes that are not removed by then and not inserted.
  template <class Visit>
  void forEachNode(const Visit& visit) const {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!removed_[i]) visit(std::as_const(graph_.nodes[i]));
    }
  }

  const Constants& constants() const { return graph_.constants; }
  /// Null for an absent value, an input or a constant.
  const Node* producer(int value) const { return value == kAbsent ? nullptr : producers_[value]; }
  /// The node of each use as an input; null for a use as a residual or an output.
  std::span<const Node* const> users(int value) const;
  bool hasOneUse(int value) const { return users(value).size() == 1; }
  const Node* soleUser(int value) const { return hasOneUse(value) ? users(value)[0] : nullptr; }
  /// These two give null unless that node has the type, and the value has just one use.
  const Node* soleUser(int value, std::string_view type) const;
  const Node* producer(int value, std::string_view type) const;

  int addValue();
  /// The new node takes the position of the last old one, where all its inputs exist.
  const Node& replace(std::span<const Node* const> old, Node node);
  const Node& replace(const Node& old, Node node) {
    return replace(std::array{&old}, std::move(node));
  }
  /// Later queries do not see the new nodes.
  void expand(const Node& old, std::vector<Node> nodes);
  /// The users of the node's output take `value` instead.
  void bypass(const Node& node, int value);
  void removeUnused();

  /// Brings the subgraph's list of nodes up to date, and returns whether any was edited. The
  /// rewriter is then spent.
  bool finish();

 private:
  size_t indexOf(const Node* node) const { return node - graph_.nodes.data(); }
  void link(const Node& node);
  void unlink(const Node& node);

  Subgraph& graph_;
  bool changed_ = false;
  std::vector<bool> removed_;
  std::map<size_t, std::vector<Node>> inserted_;
  std::vector<const Node*> producers_;
  std::vector<std::vector<const Node*>> users_;
};

class PlanRewriter {
 public:
  explicit PlanRewriter(Plan& plan);

  const Plan& plan() const { return plan_; }
  bool isRemoved(size_t step) const { return !plan_.steps[step].call.kernel; }
  /// The step of each view of a buffer, in order.
  std::span<const size_t> uses(int buffer) const { return uses_[buffer]; }

  /// The new step takes the position of the last old one, and the methods and FLOPs of all.
  void merge(std::span<const size_t> old, KernelCall call, std::vector<View> views);
  void setType(int buffer, ElementType type);
  /// Removes a step that copies one whole buffer to another of the same layout and type.
  void bypass(size_t step);

  /// Drops the removed steps. The rewriter is then spent.
  void finish();

 private:
  void link(size_t step);
  void remove(size_t step);

  Plan& plan_;
  std::vector<std::vector<size_t>> uses_;
};

}  // namespace graft::engine::cpu
