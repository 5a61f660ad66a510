// Fused transformer ops, as the plain ones that they stand for.
#include <limits>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

SymbolicValues residualNorm(const NodeContext& context) {
  const SymbolicValue x = context.has(2) ? context.tensor() + context.tensor(2) : context.tensor();
  const SymbolicValue rate = like(x, context.op.real("dropout_rate", 0.5));
  const SymbolicValue sum = context.tensor(1) + dropout(context, x, rate, "dropout_implementation");
  return {layerNorm(sum, context.optional(3), context.optional(4), -1,
                    context.real("ln_epsilon", 1e-5)),
          sum};
}

// Ids are [batch, length], with or without a last axis of 1.
SymbolicValues embeddingNorm(const NodeContext& context) {
  SymbolicValue sum;
  for (size_t i = 0; i < context.list(0).size(); ++i) {
    const SymbolicValue& ids = context.list(0)[i];
    const SymbolicValue rows =
        gather(context.list(1).at(i), ids.rank() == 3 ? squeeze(ids, {2}) : ids);
    sum = sum ? sum + rows : rows;
  }
  return {layerNorm(sum, context.tensor(3), context.tensor(2), -1, context.real("epsilon", 1e-5))};
}

Refusal checkEmbeddings(const Op& op) {
  const bool paired = op.operandType(0).items.size() == op.operandType(1).items.size();
  return paired ? "" : "it has not one table for each tensor of ids";
}

SymbolicValues attend(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const int64_t heads = context.count("head_number", 1);
  const SymbolicValue width = dim(context.tensor(1), 0);
  const auto project = [&](int64_t which, const Ints& order) {
    const SymbolicValue weights = pick(reshape(context.tensor(1), {width, 3, -1}), 1, which);
    const SymbolicValue y =
        emit("MatMul", {x, weights}) + pick(reshape(context.tensor(2), {3, -1}), 0, which);
    return transpose(reshape(y, {dims(x, 0, 2), heads, dim(weights, 1) / heads}), order);
  };
  const SymbolicValue values = project(2, {0, 2, 1, 3});
  SymbolicValue scores = emit("MatMul", {project(0, {0, 2, 1, 3}), project(1, {0, 2, 3, 1})}) *
                         context.op.real("alpha", 1);
  if (context.has(3)) scores = scores + context.tensor(3);
  const SymbolicValue mixed = emit("MatMul", {emit("Softmax", {scores}, {{"axis", -1}}), values});
  return {reshape(transpose(mixed, {0, 2, 1, 3}), {dims(x, 0, 2), dim(values, 3) * heads})};
}

Refusal checkAttention(const Op& op) {
  const bool usual =
      !op.flag("transpose_q") && op.flag("transpose_k", true) && !op.flag("transpose_v");
  return usual ? "" : "of Q, K and V, only K may be transposed, and must be";
}

SymbolicValues pruneTokens(const NodeContext& context) {
  const SymbolicValue& x = context.tensor(1);
  SymbolicValue scores =
      reduce("ReduceSum", where(less(context.tensor(2), 0), 0, context.tensor()), Ints{1, 2});
  if (context.op.flag("keep_first_token", true)) {
    scores = where(equal(iota(dim(scores, 1)), 0), std::numeric_limits<double>::infinity(), scores);
  }
  const SymbolicValue count = dim(context.tensor(3), 2);
  SymbolicValue kept = topK(scores, count, 1).indices;
  if (context.op.flag("keep_order")) kept = topK(kept, count, 1, /*largest=*/false).values;
  const SymbolicValue places =
      expand(unsqueeze(kept, {2}), join(context.emitter, {shapeOf(kept), dim(x, 2)}));
  return {emit("GatherElements", {x, places}, {{"axis", 1}}), kept};
}

}  // namespace

void addTransformer(Converters& table) {
  table.beginFamily("Fused transformer ops");
  table.add(
      "fused_bias_dropout_residual_layer_norm",
      {.form = "Add, LayerNormalization", .convert = residualNorm, .refuses = "Training mode"});
  table.add("fused_embedding_eltwise_layernorm",
            {"Gather, Add, LayerNormalization", embeddingNorm, checkEmbeddings});
  table.add("multihead_matmul",
            {"MatMul, Softmax", attend, checkAttention, "Transposing other than K alone"});
  table.add("fused_token_prune", {"ReduceSum, TopK, GatherElements", pruneTokens});
}

}  // namespace graft::paddle
