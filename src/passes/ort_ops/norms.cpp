// Layer and RMS normalisation: alone, after a residual, and after BERT's embeddings.
#include <numeric>

#include "passes/ort_ops/rules.h"

namespace graft::passes::ort {
namespace {

using graph::Builder;
using graph::Value;
using enum ElementType;

struct Norm {
  Value* scale;
  /// May be null.
  Value* bias;
  float epsilon;
  /// Without it, this is RMS normalisation.
  bool centred = true;
  /// The first of the normalised axes; negative.
  int64_t axis = -1;
};

Value* castBetween(Builder& build, Value* value, ElementType from, ElementType to) {
  return from == to ? value : build.cast(value, to);
}

// The result, the mean, and the inverse of the deviation. ORT takes the statistics in float32.
Values spellNorm(Builder& build, Value* x, ElementType type, const Norm& norm) {
  const ElementType wide = type == kHalf ? kFloat : type;
  std::vector<int64_t> axes(-norm.axis);
  std::iota(axes.begin(), axes.end(), norm.axis);
  x = castBetween(build, x, type, wide);
  Value* mean = build.reduce("ReduceMean", x, axes, true);
  if (norm.centred) x = build.sub(x, mean);
  Value* variance =
      build.reduce("ReduceMean", build.op("Pow", {x, scalar(build, 2, wide)}), axes, true);
  Value* deviation = build.op("Sqrt", {build.add(variance, scalar(build, norm.epsilon, wide))});
  Value* y = build.mul(castBetween(build, build.div(x, deviation), wide, type), norm.scale);
  return {norm.bias == nullptr ? y : build.add(y, norm.bias),
          castBetween(build, mean, wide, kFloat),
          castBetween(build, build.op("Reciprocal", {deviation}), wide, kFloat)};
}

// The same over the last axis, as one op where the opset has that.
Values normaliseRows(Builder& build, Value* x, ElementType type, const Norm& norm) {
  if (!norm.centred || build.opset() < 17) return spellNorm(build, x, type, norm);
  Values inputs = {x, norm.scale};
  if (norm.bias != nullptr) inputs.push_back(norm.bias);
  return {build.op("LayerNormalization", inputs, {graph::floatAttribute("epsilon", norm.epsilon)})};
}

Verdict checkLayerNorm(const NodeContext& context) {
  const int64_t axis = context.integer("axis", -1);
  const int64_t rank = context.rank(0);
  if (axis != -1 && (rank < 0 || axis >= rank || axis < -rank)) {
    return {.refusal = "its input is not known to have its `axis`; give inputs with --sample"};
  }
  return typed(7, 1)(context);
}

// The result has the type of the scale, which may differ from that of the input.
Values layerNorm(Builder& build, const NodeContext& context) {
  const bool centred = context.node.op() == "LayerNormalization";
  const int64_t axis = context.integer("axis", -1);
  const ElementType type =
      context.type(0) == kHalf || context.type(0) == kUnknown ? context.type(1) : context.type(0);
  const auto widened = [&](size_t input) {
    Value* value = context.node.optionalInput(input);
    return value == nullptr || context.type(input) == kUnknown
               ? value
               : castBetween(build, value, context.type(input), type);
  };
  Values outputs = spellNorm(build, widened(0), type,
                             {widened(1), widened(2), context.real("epsilon", 1e-5F), centred,
                              axis < 0 ? axis : axis - context.rank(0)});
  outputs[0] = castBetween(build, outputs[0], type, context.type(1));
  if (!centred) outputs.erase(outputs.begin() + 1);
  return outputs;
}

Verdict checkSkipNorm(const NodeContext& context) {
  if (isUsed(context.node, 1) || isUsed(context.node, 2)) {
    return {.refusal = "it returns its statistics, which are for training"};
  }
  return typed(7, 2)(context);
}

Values skipNorm(Builder& build, const NodeContext& context) {
  const bool centred = context.node.op() == "SkipLayerNormalization";
  Value* sum =
      plusInput(build, build.add(context.input(0), context.input(1)), context, centred ? 4 : 3);
  const Norm norm{context.input(2), centred ? context.node.optionalInput(3) : nullptr,
                  context.real("epsilon", 1e-12F), centred};
  return {normaliseRows(build, sum, context.type(2), norm)[0], nullptr, nullptr, sum};
}

// The second output counts the tokens of each sequence that the mask lets through.
Values embedNorm(Builder& build, const NodeContext& context) {
  Value* positions = context.node.optionalInput(8);
  Value* placed = positions != nullptr ? build.gather(context.input(3), positions)
                                       : build.slice(context.input(3), 0, build.ints({0}),
                                                     build.dim(context.input(0), 1));
  Value* sum = build.add(build.gather(context.input(2), context.input(0)), placed);
  if (Value* segments = context.node.optionalInput(1)) {
    sum = build.add(sum, build.gather(context.input(4), segments));
  }
  Value* mask = context.node.optionalInput(7);
  Value* counted = mask != nullptr
                       ? build.cast(build.op("Equal", {mask, scalar(build, 1, kInt32)}), kInt32)
                       : build.mul(context.input(0), scalar(build, 0, kInt32));
  const Norm norm{context.input(5), context.input(6), context.real("epsilon", 1e-12F)};
  return {normaliseRows(build, sum, context.type(2), norm)[0],
          build.reduce("ReduceSum", counted, {1}, false), sum};
}

}  // namespace

void addNormRules(Rules& rules) {
  for (const char* op : {"LayerNormalization", "SimplifiedLayerNormalization"}) {
    rules.push_back({op, {""}, "", checkLayerNorm, layerNorm});
  }
  for (const char* op : {"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"}) {
    rules.push_back({op, {kDomain}, "", checkSkipNorm, skipNorm});
  }
  rules.push_back({"EmbedLayerNormalization", {kDomain}, "", typed(10, 2), embedNorm});
}

}  // namespace graft::passes::ort
