// Fused transformer ops, as the plain ones that they stand for.
#include <limits>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

Terms residualNorm(const Site& site) {
  const Term x = site.has(2) ? site.tensor() + site.tensor(2) : site.tensor();
  const Term rate = like(x, site.op.real("dropout_rate", 0.5));
  const Term sum = site.tensor(1) + dropout(site, x, rate, "dropout_implementation");
  return {layerNorm(sum, site.optional(3), site.optional(4), -1, site.real("ln_epsilon", 1e-5)),
          sum};
}

// Ids are [batch, length], with or without a last axis of 1.
Terms embeddingNorm(const Site& site) {
  Term sum;
  for (size_t i = 0; i < site.list(0).size(); ++i) {
    const Term& ids = site.list(0)[i];
    const Term rows = gather(site.list(1).at(i), ids.rank() == 3 ? squeeze(ids, {2}) : ids);
    sum = sum ? sum + rows : rows;
  }
  return {layerNorm(sum, site.tensor(3), site.tensor(2), -1, site.real("epsilon", 1e-5))};
}

Refusal checkEmbeddings(const Op& op) {
  const bool paired = op.operandType(0).items.size() == op.operandType(1).items.size();
  return paired ? "" : "it has not one table for each tensor of ids";
}

Terms attend(const Site& site) {
  const Term& x = site.tensor();
  const int64_t heads = site.count("head_number", 1);
  const Term width = dim(site.tensor(1), 0);
  const auto project = [&](int64_t which, const Ints& order) {
    const Term weights = pick(reshape(site.tensor(1), {width, 3, -1}), 1, which);
    const Term y = emit("MatMul", {x, weights}) + pick(reshape(site.tensor(2), {3, -1}), 0, which);
    return transpose(reshape(y, {dims(x, 0, 2), heads, dim(weights, 1) / heads}), order);
  };
  const Term values = project(2, {0, 2, 1, 3});
  Term scores = emit("MatMul", {project(0, {0, 2, 1, 3}), project(1, {0, 2, 3, 1})}) *
                site.op.real("alpha", 1);
  if (site.has(3)) scores = scores + site.tensor(3);
  const Term mixed = emit("MatMul", {emit("Softmax", {scores}, {{"axis", -1}}), values});
  return {reshape(transpose(mixed, {0, 2, 1, 3}), {dims(x, 0, 2), dim(values, 3) * heads})};
}

Refusal checkAttention(const Op& op) {
  const bool usual =
      !op.flag("transpose_q") && op.flag("transpose_k", true) && !op.flag("transpose_v");
  return usual ? "" : "of Q, K and V, only K may be transposed, and must be";
}

Terms pruneTokens(const Site& site) {
  const Term& x = site.tensor(1);
  Term scores = reduce("ReduceSum", where(less(site.tensor(2), 0), 0, site.tensor()), Ints{1, 2});
  if (site.op.flag("keep_first_token", true)) {
    scores = where(equal(iota(dim(scores, 1)), 0), std::numeric_limits<double>::infinity(), scores);
  }
  const Term count = dim(site.tensor(3), 2);
  Term kept = topK(scores, count, 1).indices;
  if (site.op.flag("keep_order")) kept = topK(kept, count, 1, /*largest=*/false).values;
  const Term places = expand(unsqueeze(kept, {2}), join(site.emitter, {shapeOf(kept), dim(x, 2)}));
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
