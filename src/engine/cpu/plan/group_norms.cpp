#include "engine/cpu/plan/group_norms.h"

#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {
namespace {

class Joiner {
 public:
  explicit Joiner(Subgraph& graph) : graph_(graph), users_(graph.users()) {}

  // The new node takes the place of the last old one, where all its inputs exist.
  void run() {
    for (Node& first : graph_.nodes) {
      if (first.type != "Reshape" || first.op == nullptr || first.evaluated) continue;
      Node* norm = soleUser(first, "InstanceNormalization");
      Node* second = norm == nullptr ? nullptr : soleUser(*norm, "Reshape");
      if (second == nullptr || norm->input(0) != first.outputs[0] ||
          second->input(0) != norm->outputs[0]) {
        continue;
      }
      Node joined = *norm;
      joined.op = &groupNormOp();
      joined.inputs = {first.input(0), norm->input(1), norm->input(2), first.input(1),
                       second->input(1)};
      joined.attributes["allowzero"].ints = {first.integer("allowzero", 0),
                                             second->integer("allowzero", 0)};
      first.op = norm->op = nullptr;
      Node* last = second;
      joined.inputs.push_back(takeConstant(last, "Mul"));
      joined.inputs.push_back(takeConstant(last, "Add"));
      joined.outputs = last->outputs;
      *last = std::move(joined);
    }
    std::erase_if(graph_.nodes, [](const Node& node) { return node.op == nullptr; });
  }

 private:
  Node* soleUser(const Node& node, std::string_view type) const {
    const int value = node.outputs[0];
    Node* user = value == kAbsent || users_[value].size() != 1 ? nullptr : users_[value][0];
    return user != nullptr && user->type == type && user->op != &groupNormOp() ? user : nullptr;
  }

  // If such a node follows with a constant operand, it becomes the last.
  int takeConstant(Node*& last, std::string_view type) const {
    Node* user = soleUser(*last, type);
    if (user == nullptr || user->inputs.size() != 2) return kAbsent;
    const size_t other = user->inputs[0] == last->outputs[0] ? 1 : 0;
    if (constantOf(*user, other, graph_.constants) == nullptr) return kAbsent;
    std::exchange(last, user)->op = nullptr;
    return user->inputs[other];
  }

  Subgraph& graph_;
  Subgraph::Users users_;
};

}  // namespace

void joinGroupNorms(Subgraph& graph) { Joiner(graph).run(); }

}  // namespace graft::engine::cpu
