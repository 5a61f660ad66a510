#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

// Whether it is one constant, or follows from shapes, as the scale of an attention may.
bool mayBeScale(const Rewriter& graph, const Node& node, size_t input) {
  if (const Constant* constant = constantOf(node, input, graph.constants())) {
    return constant->count() == 1;
  }
  const Node* producer = graph.producer(node.input(input));
  return producer != nullptr && producer->evaluated;
}

void takeScales(Rewriter& graph, const Node& matMul) {
  Node fused = matMul;
  std::vector<const Node*> old = {&matMul};
  fused.inputs.resize(kResultScale + 1, kAbsent);
  for (const size_t side : {0, 1}) {
    const Node* mul = graph.producer(matMul.input(side), "Mul");
    if (mul == nullptr || !mul->isFusable() || mul->inputs.size() != 2) continue;
    const size_t scale = mayBeScale(graph, *mul, 0) ? 0 : 1;
    if (!mayBeScale(graph, *mul, scale)) continue;
    fused.inputs[side] = mul->inputs[1 - scale];
    fused.inputs[kScaleOfA + side] = mul->inputs[scale];
    old.push_back(mul);
  }
  const Node* user = graph.soleUser(matMul.outputs[0]);
  const std::optional<Unary> next =
      user == nullptr ? std::nullopt : asUnary(*user, graph.constants());
  if (next && next->activation.isAffine() && next->activation.beta == 0 &&
      isModerateScale(next->activation.alpha)) {
    fused.attributes["alpha"].floats = {next->activation.alpha};
    fused.inputs[kResultScale] = next->widest;
    fused.outputs = user->outputs;
    old.push_back(user);
  }
  if (old.size() > 1) graph.replace(old, std::move(fused));
}

// Where(IsNaN(p), 0, p)
void takeNanGuard(Rewriter& graph, const Node& softmax) {
  const int probabilities = softmax.outputs[0];
  const std::span<const Node* const> users = graph.users(probabilities);
  if (users.size() != 2 || users[0] == nullptr || users[0]->type != "IsNaN") return;
  const Node* where = graph.soleUser(users[0]->outputs[0], "Where");
  if (where == nullptr || where->input(2) != probabilities) return;
  const Constant* zero = constantOf(*where, 1, graph.constants());
  if (zero == nullptr || !zero->isFloat() || zero->count() != 1 || zero->dims.rank() > 1 ||
      zero->scalar() != 0) {
    return;
  }
  Node fused = softmax;
  fused.op = &softmaxOrZeroOp();
  fused.outputs = where->outputs;
  graph.replace(std::array{&softmax, users[0], where}, std::move(fused));
}

}  // namespace

void fuseAroundAttention(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (!node.isFusable()) return;
    if (node.type == "MatMul" && !node.filter && node.inputs.size() == 2) takeScales(graph, node);
    if (node.type == "Softmax") takeNanGuard(graph, node);
  });
}

}  // namespace graft::engine::cpu
