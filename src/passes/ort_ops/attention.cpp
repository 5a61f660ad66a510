// Multi-head attention, with its projections (Attention) or after them (MultiHeadAttention).
#include <limits>

#include "passes/ort_ops/rules.h"

namespace graft::passes::ort {
namespace {

using graph::Builder;
using graph::Value;
using enum ElementType;

constexpr int64_t kAttentionOpset = 11;

// Where each op takes its key mask and its attention bias.
size_t maskInput(const NodeContext& context) { return context.node.op() == "Attention" ? 3 : 4; }
constexpr size_t kAttentionBias = 5;

// From [B,S,heads x size] to [B,heads,S,size].
Value* splitHeads(Builder& build, const NodeContext& context, Value* rows) {
  return build.transpose(build.reshape(rows, {0, 0, context.integer("num_heads", 1), -1}),
                         {0, 2, 1, 3});
}

// True for the keys to pass over, as [B,1,S or 1,keys]. A vector holds where each sequence ends,
// and perhaps then where each starts.
Value* maskedKeys(Builder& build, const NodeContext& context, Value* keys) {
  Value* mask = build.cast(context.input(maskInput(context)), kInt64);
  const int64_t rank = context.rank(maskInput(context));
  if (rank > 1) {
    Value* masked = build.unsqueeze(build.less(mask, build.intScalar(1)), 1);
    return rank == 2 ? build.unsqueeze(masked, 1) : masked;
  }
  Value* batch = build.dim(context.input(0), 0);
  Value* bounds = build.concat({mask, build.mul(mask, build.intScalar(0))}, 0);
  const auto column = [&](Value* begin) {
    return build.reshape(build.slice(bounds, 0, begin, build.add(begin, batch)), {-1, 1, 1, 1});
  };
  return build.op("Or", {build.op("Not", {build.less(keys, column(build.ints({0})))}),
                         build.less(keys, column(batch))});
}

// The three are [B,heads,length,size], and the result is [B,S,heads x size].
Value* attend(Builder& build, const NodeContext& context, Value* query, Value* key, Value* value) {
  const ElementType type = context.type(0);
  Value* scores = build.op("MatMul", {query, build.transpose(key, {0, 1, 3, 2})});
  const float scale = context.real("scale", 0);
  scores = scale != 0
               ? build.mul(scores, scalar(build, scale, type))
               : build.div(scores, build.op("Sqrt", {build.cast(build.dim(query, 3), type)}));
  scores = plusInput(build, scores, context, kAttentionBias);
  Value* keys = build.iota(build.dim(key, 2));
  const auto lowerWhere = [&](Value* condition, float by) {
    scores = build.add(scores, build.mul(build.cast(condition, type), scalar(build, by, type)));
  };
  if (context.node.optionalInput(maskInput(context)) != nullptr) {
    lowerWhere(maskedKeys(build, context, keys), context.real("mask_filter_value", -10000));
  }
  if (context.integer("unidirectional", 0) != 0) {
    constexpr float kLowestHalf = -65504;
    Value* length = build.dim(query, 2);
    Value* own = build.add(build.iota(length), build.sub(build.dim(key, 2), length));
    lowerWhere(build.less(build.unsqueeze(own, 1), keys),
               type == kHalf ? kLowestHalf : std::numeric_limits<float>::lowest());
  }
  Value* shares = build.op("Softmax", {scores}, {graph::intAttribute("axis", 3)});
  return build.reshape(build.transpose(build.op("MatMul", {shares, value}), {0, 2, 1, 3}),
                       {0, 0, -1});
}

Verdict checkMask(const NodeContext& context) {
  const size_t mask = maskInput(context);
  if (context.node.optionalInput(mask) != nullptr &&
      (context.rank(mask) < 1 || context.rank(mask) > 3)) {
    return {.refusal = "its mask is not known to have 1 to 3 axes"};
  }
  return typed(kAttentionOpset)(context);
}

Verdict checkProjectedAttention(const NodeContext& context) {
  if (context.integer("do_rotary", 0) != 0 ||
      context.integer("past_present_share_buffer", 0) != 0) {
    return {.refusal = "it has a rotary embedding or a shared cache"};
  }
  if (context.numbers("qkv_hidden_sizes").size() != 3 && context.size(1, 1) < 0) {
    return {.refusal = "the shape of its weights is not known"};
  }
  return checkMask(context);
}

// The cache is [2,B,heads,length,size]: the keys, and the values.
Values projectedAttention(Builder& build, const NodeContext& context) {
  const std::vector<double> given = context.numbers("qkv_hidden_sizes");
  Value* all =
      plusInput(build, build.op("MatMul", {context.input(0), context.input(1)}), context, 2);
  Values parts;
  for (int64_t part = 0, begin = 0; part < 3; ++part) {
    const int64_t width =
        given.size() == 3 ? static_cast<int64_t>(given[part]) : context.size(1, 1) / 3;
    Value* heads = splitHeads(build, context, build.slice(all, 2, begin, begin + width));
    if (Value* past = context.node.optionalInput(4); past != nullptr && part > 0) {
      heads = build.concat({build.gather(past, build.intScalar(part - 1)), heads}, 2);
    }
    parts.push_back(heads);
    begin += width;
  }
  return {attend(build, context, parts[0], parts[1], parts[2]),
          build.concat({build.unsqueeze(parts[1], 0), build.unsqueeze(parts[2], 0)}, 0)};
}

Verdict checkMultiHeadAttention(const NodeContext& context) {
  const graph::Node& node = context.node;
  for (const size_t input : {0, 1, 2}) {
    if (node.optionalInput(input) == nullptr || context.rank(input) != 3) {
      return {.refusal = "its query, key and value are not known to have three axes each"};
    }
  }
  if (node.optionalInput(8) != nullptr || node.optionalInput(9) != nullptr || isUsed(node, 3)) {
    return {.refusal = "it has a shared cache, or returns its scores"};
  }
  return checkMask(context);
}

Values multiHeadAttention(Builder& build, const NodeContext& context) {
  Values parts;
  Value* begin = build.ints({0});
  for (const size_t part : {0, 1, 2}) {
    Value* rows = context.input(part);
    if (Value* bias = context.node.optionalInput(3)) {
      Value* end = build.add(begin, build.dim(rows, 2));
      rows = build.add(rows, build.slice(bias, 0, std::exchange(begin, end), end));
    }
    Value* heads = splitHeads(build, context, rows);
    Value* past = part == 0 ? nullptr : context.node.optionalInput(5 + part);
    parts.push_back(past == nullptr ? heads : build.concat({past, heads}, 2));
  }
  return {attend(build, context, parts[0], parts[1], parts[2]), parts[1], parts[2]};
}

}  // namespace

void addAttentionRules(Rules& rules) {
  rules.push_back({"Attention", {kDomain}, "", checkProjectedAttention, projectedAttention});
  rules.push_back(
      {"MultiHeadAttention", {kDomain}, "", checkMultiHeadAttention, multiHeadAttention});
}

}  // namespace graft::passes::ort
