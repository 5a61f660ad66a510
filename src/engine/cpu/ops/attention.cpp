// Attention and RotaryEmbedding, of opset 23.
#include "engine/cpu/kernels/rotary.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

enum AttentionInput : uint8_t { kMask = 3, kPastKeys, kPastValues, kKeyCounts };

const Dims& swapHeadsAndTokens() {
  static const Dims kAxes = {0, 2, 1, 3};
  return kAxes;
}

// As [batch,heads,tokens,depth].
View splitHeads(Planner& p, size_t input, const char* attribute) {
  const View x = withDenseRows(p, p.view(input));
  if (x.rank() == 4) return x;
  const int64_t heads = p.node().integer(attribute, 0);
  if (x.rank() != 3 || heads < 1 || x.dims[2] % heads != 0) {
    fail("it has ", heads, " heads for the shape ", x.dims.shape());
  }
  return p.reshaped(x, {x.dims[0], x.dims[1], heads, x.dims[2] / heads})
      .transposed(swapHeadsAndTokens());
}

// `x` is [batch,heads,tokens,depth].
void giveLikeInput(Planner& p, const View& x) {
  const Dims& d = x.dims;
  p.give(0, p.dims(0).rank() == 4
                ? x
                : p.reshaped(x.transposed(swapHeadsAndTokens()), {d[0], d[2], d[1] * d[3]}));
}

View afterPast(Planner& p, const View& x, size_t past) {
  if (!p.has(past)) return x;
  const int64_t earlier = p.dims(past)[2];
  const View all = p.fresh({x.dims[0], x.dims[1], earlier + x.dims[2], x.dims[3]}, plainOrder(4));
  p.copy(all.sliced(2, 0, earlier), p.view(past));
  p.copy(all.sliced(2, earlier, x.dims[2]), x);
  return all;
}

// A query that sees no key gets what the host would give it: NaN before ONNX Runtime 1.24, and
// zeros from 1.28 on. Between those a hidden key has the lowest float, which gives the values'
// mean.
bool hidesByLowest(const Node& node) { return node.hostVersion >= 124 && node.hostVersion < 128; }

// As numbers to add, with dense rows. It may take the causal mask out of `softmax`.
View additiveMask(Planner& p, const Dims& scores, Attention::Softmax& softmax) {
  const bool lowest = hidesByLowest(p.node());
  const View hidden = filled(p, {}, lowest ? std::numeric_limits<float>::lowest() : -INFINITY);
  View mask = p.view(kMask);
  if (mask.type == kBool) {
    mask = generic(p, GenericOp::kWhere, kFloat32, {mask, filled(p, {}, 0), hidden});
  }
  if (lowest && softmax.causalOffset) {
    const View last = counting(p, {scores[2], 1}, *softmax.causalOffset);
    const View seen =
        generic(p, GenericOp::kLessOrEqual, kBool, {counting(p, {scores[3]}, 0), last});
    mask = generic(p, GenericOp::kWhere, kFloat32, {seen, mask, hidden});
    softmax.causalOffset.reset();
  }
  return withDenseRows(p, mask.broadcast(scores));
}

// Heads that share their keys get an axis of their own.
void convertAttention(Planner& p) {
  const Node& node = p.node();
  const View q = splitHeads(p, 0, "q_num_heads");
  const View k = afterPast(p, splitHeads(p, 1, "kv_num_heads"), kPastKeys);
  const View v = afterPast(p, splitHeads(p, 2, "kv_num_heads"), kPastValues);
  const auto [batch, heads, queries, depth] =
      std::array{q.dims[0], q.dims[1], q.dims[2], q.dims[3]};
  const auto [groups, keys, width] = std::array{k.dims[1], k.dims[2], v.dims[3]};
  if (groups < 1 || heads % groups != 0 || k.dims != Dims{batch, groups, keys, depth} ||
      v.dims != Dims{batch, groups, keys, width}) {
    fail("Q, K and V have the shapes ", q.dims.shape(), ", ", k.dims.shape(), " and ",
         v.dims.shape());
  }
  const auto grouped = [&](const View& x) {
    const int64_t own = x.dims[1] / groups;
    return p.reshaped(x, {batch, groups, own, x.dims[2], x.dims[3]})
        .broadcast({batch, groups, heads / groups, x.dims[2], x.dims[3]});
  };
  const View out = p.fresh({batch, heads, queries, width}, swapHeadsAndTokens());
  std::vector<View> views = {grouped(out), grouped(q), grouped(k.transposed({0, 1, 3, 2})),
                             grouped(v)};
  Attention::Softmax softmax{.zeroRows =
                                 node.hostVersion >= 128 ? ZeroRows::kMasked : ZeroRows::kNone};
  if (node.integer("is_causal", 0) != 0) {
    softmax.causalOffset = p.has(kPastKeys) ? p.dims(kPastKeys)[2] : 0;
  }
  if (p.has(kMask)) {
    softmax.mask = views.size();
    views.push_back(grouped(additiveMask(p, {batch, heads, queries, keys}, softmax)));
  }
  const float scale = node.real("scale", 1 / std::sqrt(static_cast<float>(depth)));
  KernelCall call =
      callOf({.scores = {node.gemm, scale}, .softmax = softmax, .values = {node.gemm}});
  call.method = node.gemm->a == kBf16 ? "attention, bfloat16" : "attention";
  call.flops = 2 * static_cast<double>(batch * heads * queries) *
               static_cast<double>(keys * (depth + width));
  p.add(std::move(call), std::move(views));
  giveLikeInput(p, out);
  p.give(1, k);
  p.give(2, v);
}

void convertRotaryEmbedding(Planner& p) {
  const View x = splitHeads(p, 0, "num_heads").transposed(swapHeadsAndTokens());
  const int64_t given = p.node().integer("rotary_embedding_dim", 0);
  const int64_t rotated = given == 0 ? x.dims[3] : given;
  if (rotated < 0 || rotated > x.dims[3] || rotated % 2 != 0) {
    fail("it rotates ", rotated, " elements of ", x.dims[3]);
  }
  const auto angles = [&](size_t input) {
    const View all = p.has(3) ? gatheredRows(p, p.view(input), p.view(3)) : p.view(input);
    const View own = withDenseRows(p, all).sliced(-1, 0, rotated / 2);
    return p.reshaped(own.broadcast({x.dims[0], x.dims[1], rotated / 2}),
                      {x.dims[0], x.dims[1], 1, rotated / 2});
  };
  const View out = p.fresh(x.dims, plainOrder(4));
  p.add({.method = "rotary embedding",
         .kernel = [interleaved = p.node().integer("interleaved", 0) != 0](
                       std::span<const Tensor> t,
                       const Threads& threads) { rotate(interleaved, t, threads); }},
        {out, x, angles(1), angles(2)});
  giveLikeInput(p, out.transposed(swapHeadsAndTokens()));
}

}  // namespace

void addAttention(OpTable& table) {
  table["Attention"] = {
      .convert = convertAttention,
      .conditions = {{"it has `softcap` or `nonpad_kv_seqlen`, or gives its scores",
                      [](const NodeContext& context) {
                        const Node& node = context.node;
                        return node.real("softcap", 0) != 0 || node.input(kKeyCounts) != kAbsent ||
                               (node.outputs.size() > 3 && node.outputs[3] != kAbsent);
                      }}},
      .firstIndex = kMask,
      .severalOutputs = true};
  table["RotaryEmbedding"] = {.convert = convertRotaryEmbedding, .firstIndex = 3};
}

}  // namespace graft::engine::cpu
