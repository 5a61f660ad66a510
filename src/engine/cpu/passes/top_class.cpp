#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

bool reducesLastAxis(const Node& node, const Constants& constants) {
  const Constant* input = constantOf(node, 1, constants);
  const std::span<const int64_t> axes = input == nullptr ? node.integers("axes") : input->ints();
  return axes.size() == 1 && axes[0] == -1;
}

void takeTopClass(Rewriter& graph, const Node& layer) {
  constexpr int64_t kMaxExactFloat = 1 << 24;
  const int64_t classes = layer.filter->shape().outputs();
  const Node* softmax = graph.soleUser(layer.outputs[0], "Softmax");
  if (classes <= kClassBlock || classes > kMaxExactFloat || layer.resultType != kFloat32 ||
      layer.residual != kAbsent || softmax == nullptr || softmax->op == &softmaxOrZeroOp() ||
      softmax->integer("axis", softmax->opset >= 13 ? -1 : 1) != -1) {
    return;
  }
  const std::span<const Node* const> users = graph.users(softmax->outputs[0]);
  if (users.size() != 2 || users[0] == nullptr || users[1] == nullptr) return;
  const bool maxIsFirst = users[0]->type == "ReduceMax";
  const Node* max = users[maxIsFirst ? 0 : 1];
  const Node* argMax = users[maxIsFirst ? 1 : 0];
  if (max->type != "ReduceMax" || argMax->type != "ArgMax" ||
      !reducesLastAxis(*max, graph.constants()) || argMax->integer("axis", 0) != -1 ||
      max->integer("keepdims", 1) != argMax->integer("keepdims", 1)) {
    return;
  }
  // The fused node stands where the later one did.
  const auto [earlier, later] = std::minmax(max, argMax);
  for (const Node* user : graph.users(earlier->outputs[0])) {
    if (user != nullptr && user < later) return;
  }
  Node fused = layer;
  fused.op = &topClassOp();
  fused.packed = std::exchange(fused.filter, nullptr);
  fused.outputs = {max->outputs[0], argMax->outputs[0]};
  fused.attributes["keepdims"].ints = {max->integer("keepdims", 1)};
  graph.replace(std::array{&layer, softmax, earlier, later}, std::move(fused));
}

}  // namespace

void fuseTopClass(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.type == "MatMul" && node.filter && node.isFusable()) takeTopClass(graph, node);
  });
}

}  // namespace graft::engine::cpu
