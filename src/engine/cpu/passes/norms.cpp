// Normalisations that exporters spell in several nodes.
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

// Nodes that match a pattern so far. The last gives its result.
class NormMatch {
 public:
  explicit NormMatch(Rewriter& graph) : graph_(graph) {}

  // Null stays null.
  const Node* take(const Node* node) {
    if (node == nullptr || !node->isFusable()) return nullptr;
    return nodes_.emplace_back(node);
  }

  const Node* takeUser(const Node* node, std::string_view type) {
    return node == nullptr ? nullptr : take(graph_.soleUser(node->outputs[0], type));
  }

  // If a node of that type with a constant operand follows, it takes it, and returns the constant.
  int takeConstant(std::string_view type) {
    const int result = nodes_.back()->outputs[0];
    const Node* user = graph_.soleUser(result, type);
    if (user == nullptr || user->inputs.size() != 2) return kAbsent;
    const size_t other = user->inputs[0] == result ? 1 : 0;
    if (constantOf(*user, other, graph_.constants()) == nullptr) return kAbsent;
    nodes_.push_back(user);
    return user->inputs[other];
  }

  void replaceWith(Node fused) {
    fused.outputs = nodes_.back()->outputs;
    graph_.replace(nodes_, std::move(fused));
  }

 private:
  Rewriter& graph_;
  std::vector<const Node*> nodes_;
};

// Empty unless it is a ReduceMean that keeps the axes, and names them in a constant.
std::vector<int64_t> axesOfMean(const Rewriter& graph, const Node* mean) {
  if (mean == nullptr || mean->integer("keepdims", 1) == 0) return {};
  const Constant* input = constantOf(*mean, 1, graph.constants());
  const std::span<const int64_t> axes = input == nullptr ? mean->integers("axes") : input->ints();
  return {axes.begin(), axes.end()};
}

// The operand of such an activation, if that gains no axis; otherwise absent.
int inputOf(const Rewriter& graph, const Node* node, Activation::Kind kind) {
  const std::optional<Unary> unary =
      node == nullptr ? std::nullopt : asUnary(*node, graph.constants());
  return unary && unary->activation.kind == kind && unary->rank <= 1 ? unary->input : kAbsent;
}

// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x) or just x.
void matchLayerNorm(Rewriter& graph, const Node& variance) {
  NormMatch match(graph);
  const std::vector<int64_t> axes = axesOfMean(graph, &variance);
  const Node* square = match.take(graph.producer(variance.input(0)));
  if (axes.empty() || square == nullptr || !graph.hasOneUse(variance.input(0))) return;
  const bool isProduct = square->type == "Mul" && square->input(0) == square->input(1);
  const int centred =
      isProduct ? square->input(0) : inputOf(graph, square, Activation::Kind::kSquare);
  const Node* sum = match.takeUser(match.take(&variance), "Add");
  if (centred == kAbsent || inputOf(graph, sum, Activation::Kind::kLinear) == kAbsent) return;

  Node fused{.type = "LayerNormalization", .name = variance.name, .op = &spelledLayerNormOp()};
  fused.attributes["axes"].ints = axes;
  fused.attributes["epsilon"].floats = {asUnary(*sum, graph.constants()).value().activation.beta};
  fused.inputs = {centred};
  const Node* difference = graph.producer(centred);
  if (difference != nullptr && difference->type == "Sub" &&
      graph.users(centred).size() == (isProduct ? 3 : 2)) {
    const Node* mean = graph.producer(difference->input(1), "ReduceMean");
    if (axesOfMean(graph, mean) == axes && mean->input(0) == difference->input(0)) {
      match.take(mean);
      match.take(difference);
      fused.inputs = {mean->input(0)};
    }
  }
  if (fused.inputs[0] == centred) fused.type = "RMSNormalization";

  const Node* root = match.takeUser(sum, "Sqrt");
  const Node* last = match.takeUser(root, "Div");
  if (last == nullptr) {
    last = match.takeUser(match.takeUser(root, "Reciprocal"), "Mul");
    if (last == nullptr || std::ranges::count(last->inputs, centred) != 1) return;
  } else if (last->input(0) != centred) {
    return;
  }
  fused.inputs.push_back(match.takeConstant("Mul"));
  fused.inputs.push_back(match.takeConstant("Add"));
  match.replaceWith(std::move(fused));
}

void matchGroupNorm(Rewriter& graph, const Node& first) {
  NormMatch match(graph);
  const Node* norm = match.takeUser(match.take(&first), "InstanceNormalization");
  const Node* second = match.takeUser(norm, "Reshape");
  if (second == nullptr || norm->op == &groupNormOp() || norm->input(0) != first.outputs[0] ||
      second->input(0) != norm->outputs[0]) {
    return;
  }
  Node fused = *norm;
  fused.op = &groupNormOp();
  fused.inputs = {first.input(0), norm->input(1), norm->input(2), first.input(1), second->input(1)};
  fused.attributes["allowzero"].ints = {first.integer("allowzero", 0),
                                        second->integer("allowzero", 0)};
  fused.inputs.push_back(match.takeConstant("Mul"));
  fused.inputs.push_back(match.takeConstant("Add"));
  match.replaceWith(std::move(fused));
}

}  // namespace

void fuseGroupNorms(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.type == "Reshape") matchGroupNorm(graph, node);
  });
}

void fuseLayerNorms(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.type == "ReduceMean") matchLayerNorm(graph, node);
  });
}

}  // namespace graft::engine::cpu
