// Layers take in the quantisers around them, and so become int8.
#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

bool goesByChannel(const Quantiser& q, const FilterShape& shape, int64_t channels) {
  // The output of a MatMul may have any rank.
  const bool onAxis =
      q.axis == shape.channelAxis || (shape.rank > 1 && q.axis == shape.rank + shape.channelAxis);
  return q.isPerTensor() || (onAxis && std::ssize(q.scale) == channels);
}

// A sum can be scaled only as a whole, but each input may have its own zero point.
bool takeInput(const Rewriter& graph, Node& layer) {
  const Node* dq = graph.producer(layer.inputs[0]);
  const FilterShape& shape = layer.filter->shape();
  if (dq == nullptr || !layer.filter->hasIntegers()) return false;
  const bool transposes = layer.integer("transA", 0) != 0;
  if (isDequantiser(dq)) {
    const Quantiser& q = dq->ends.input.value();
    if (!goesByChannel(q, shape, shape.inputs()) || (transposes && !q.isPerTensor()) ||
        (!q.hasOneScale() && shape.view.dims[4] > 1)) {
      return false;
    }
    layer.ends.input = q;
  } else {
    const Node* range = graph.producer(dq->input(1));
    const bool byImage = dq->integer("axis", 1) == 0 && !transposes;
    if (dq->type != "DequantizeLinear" || !isByte(dq->inputType) || dq->evaluated ||
        !(byImage || (range != nullptr && range->type == "DynamicQuantizeLinear"))) {
      return false;
    }
    layer.ends.isDynamic = true;
  }
  layer.inputs = dq->inputs;
  return true;
}

void takeEnds(Rewriter& graph, const Node& node) {
  Node layer = node;
  if (!takeInput(graph, layer)) return;
  const FilterShape& shape = layer.filter->shape();
  if (const Node* dq = graph.producer(layer.residual);
      isDequantiser(dq) && goesByChannel(dq->ends.input.value(), shape, shape.outputs())) {
    layer.ends.residual = dq->ends.input;
    layer.residual = dq->inputs[0];
  }
  std::vector<const Node*> taken = {&node};
  const auto take = [&](const Node* user) {
    taken.push_back(user);
    layer.outputs = user->outputs;
    layer.resultType = user->resultType;
    return graph.soleUser(user->outputs[0]);
  };
  if (const Node* q = graph.soleUser(layer.outputs[0]);
      isQuantiser(q) && goesByChannel(q->ends.output.value(), shape, shape.outputs())) {
    layer.ends.output = q->ends.output;
    if (const Node* table = take(q); isTable(table)) {
      layer.ends.table = table->ends.table;
      take(table);
    }
  }
  graph.replace(taken, std::move(layer));
}

// A quantiser that is left takes in the sum or the activation before it, and their dequantisers.
void growQuantiser(Rewriter& graph, const Node& q) {
  Node node = q;
  const Node* above = graph.hasOneUse(q.inputs[0]) ? graph.producer(q.inputs[0]) : nullptr;
  if (above != nullptr && above->isFusable() && above->residual == kAbsent) {
    const std::optional<Unary> unary = asUnary(*above, graph.constants());
    if (unary && unary->rank == 0 && (above->epilogue.isIdentity() || !above->op->hasEpilogue)) {
      node.inputs = {unary->input};
      node.epilogue = {unary->activation, above->epilogue.scale};
    } else if (above->type == "Add" && above->inputs.size() == 2 &&
               std::ranges::count(above->inputs, kAbsent) == 0) {
      node.inputs = {above->inputs[0]};
      node.residual = above->inputs[1];
      node.epilogue = above->epilogue;
      node.epilogue.residual = Epilogue::Residual::kBefore;
    }
  }
  for (const auto& [value, end] :
       {std::pair(node.inputs.data(), &node.ends.input), {&node.residual, &node.ends.residual}}) {
    if (const Node* dq = graph.producer(*value); isDequantiser(dq)) {
      *value = dq->inputs[0];
      *end = dq->ends.input;
    }
  }
  const auto convolves = [](const Node* user) { return user != nullptr && user->type == "Conv"; };
  if (std::ranges::any_of(graph.users(q.outputs[0]), convolves)) {
    node.attributes[kFeedsConvolution].ints = {1};
  }
  graph.replace(q, std::move(node));
}

}  // namespace

void fuseQuantisers(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.filter && node.isFusable()) takeEnds(graph, node);
  });
  graph.forEachNode([&](const Node& node) {
    if (isQuantiser(&node)) growQuantiser(graph, node);
  });
  graph.removeUnused();
}

}  // namespace graft::engine::cpu
