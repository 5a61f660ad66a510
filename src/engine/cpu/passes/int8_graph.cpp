// Moves quantisers toward the layers, so that the tensors between those stay 8-bit. No result
// changes.
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

// It picks elements of its input 0, or their largest, which a quantiser's order keeps.
bool selects(const Node& node) {
  return node.op->selects != nullptr && node.op->selects(node) && node.isFusable() &&
         node.input(0) != kAbsent;
}

bool isOrdered(const std::optional<Quantiser>& q) {
  return q && q->isPerTensor() && q->scale[0] > 0;
}

Node withEnds(const Node& model, int input, int output) {
  Node node = model;
  node.inputs = {input};
  node.outputs = {output};
  return node;
}

// Quantisers with constant parameters become nodes that hold those.
void readQuantisers(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    const bool rounds = node.type == "QuantizeLinear";
    if ((!rounds && node.type != "DequantizeLinear") || node.evaluated) return;
    const Constant* scale = constantOf(node, 1, graph.constants());
    const Constant* zero = constantOf(node, 2, graph.constants());
    const ElementType type = rounds ? node.resultType : node.inputType;
    if (!isByte(type) || node.input(0) == kAbsent || scale == nullptr || scale->dims.rank() > 1 ||
        scale->count() == 0 ||
        (node.input(2) != kAbsent &&
         (zero == nullptr || zero->count() != scale->count() || zero->type != type))) {
      return;
    }
    Quantiser q{type, {scale->floats().begin(), scale->floats().end()}};
    q.zero.resize(q.scale.size());
    if (zero != nullptr) std::ranges::copy(zero->cast(kFloat32).floats(), q.zero.begin());
    if (q.hasOneScale() && std::ranges::count(q.zero, q.zero[0]) == scale->count()) {
      q = {type, {q.scale[0]}, {q.zero[0]}};
    } else {
      q.axis = node.integer("axis", 1);
    }
    Node read{.type = node.type,
              .name = node.name,
              .inputs = {node.inputs[0]},
              .outputs = node.outputs,
              .op = &requantiseOp(),
              .resultType = node.resultType};
    (rounds ? read.ends.output : read.ends.input) = std::move(q);
    graph.replace(node, std::move(read));
  });
}

// Exporters give each user of a tensor a quantiser of its own.
void shareQuantisers(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.op != &requantiseOp()) return;
    constexpr size_t kMaxLooks = 16;
    const std::span<const Node* const> users = graph.users(node.inputs[0]);
    for (const Node* other : users.first(std::min(users.size(), kMaxLooks))) {
      if (other != nullptr && other < &node && other->op == node.op && other->ends == node.ends &&
          other->resultType == node.resultType) {
        return graph.bypass(node, other->outputs[0]);
      }
    }
  });
}

// Whether a layer or a dequantiser lies above, which can take a quantiser in.
bool leadsToBytes(const Rewriter& graph, int value, int depth = 0) {
  const Node* node = graph.producer(value);
  if (node == nullptr || depth > 4) return false;
  if (node->type == "Concat") {
    return std::ranges::any_of(node->inputs,
                               [&](int x) { return leadsToBytes(graph, x, depth + 2); });
  }
  if (selects(*node)) return leadsToBytes(graph, node->inputs[0], depth + 1);
  return node->op == &requantiseOp() || node->op->hasEpilogue || node->op->activation != nullptr;
}

void hoistQuantisers(Rewriter& graph) {
  graph.forEachNode([&](const Node& q) {
    if (!isQuantiser(&q) || !isOrdered(q.ends.output) || !graph.hasOneUse(q.inputs[0])) return;
    const Node* above = graph.producer(q.inputs[0]);
    if (above == nullptr || !leadsToBytes(graph, q.inputs[0])) return;
    const bool joins = above->type == "Concat" && above->isFusable() &&
                       std::ranges::count(above->inputs, kAbsent) == 0;
    if (!joins && (!selects(*above) || above->type == "Slice" || above->type == "Split")) return;
    Node moved = *above;
    std::vector<Node> nodes;
    for (int& input : std::span(moved.inputs).first(joins ? moved.inputs.size() : 1)) {
      nodes.push_back(withEnds(q, input, graph.addValue()));
      input = nodes.back().outputs[0];
    }
    moved.outputs = q.outputs;
    moved.resultType = q.resultType;
    nodes.push_back(std::move(moved));
    graph.expand(q, std::move(nodes));
  });
}

void sinkDequantisers(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    const Node* dq = graph.producer(node.input(0));
    if (!isDequantiser(dq)) return;
    Node moved = node;
    moved.inputs[0] = dq->inputs[0];
    if (node.op->readsOnlyShapes) {
      graph.replace(node, std::move(moved));
    } else if (selects(node) && isOrdered(dq->ends.input)) {
      moved.resultType = dq->ends.input->type;
      std::vector<Node> nodes = {{}};
      for (int& output : moved.outputs) {
        if (output == kAbsent) continue;
        nodes.push_back(withEnds(*dq, graph.addValue(), output));
        output = nodes.back().inputs[0];
      }
      nodes[0] = std::move(moved);
      graph.expand(node, std::move(nodes));
    }
  });
}

}  // namespace

void moveQuantisers(Subgraph& graph) {
  constexpr int kMaxRounds = 16;  // each moves a quantiser past one node
  const auto changes = [&](void (*pass)(Rewriter&)) {
    Rewriter rewriter(graph);
    pass(rewriter);
    rewriter.removeUnused();
    return rewriter.finish();
  };
  bool changed = changes(readQuantisers);
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (const auto pass :
         {shareQuantisers, tabulateFunctions, hoistQuantisers, sinkDequantisers}) {
      changed |= changes(pass);
    }
  }
}

}  // namespace graft::engine::cpu
