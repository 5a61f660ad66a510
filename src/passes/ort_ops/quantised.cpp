// Quantised ops. Static ones become QDQ, and dynamic ones MatMulInteger with a scale.
#include "passes/ort_ops/qlinear.h"
#include "passes/ort_ops/rules.h"

namespace graft::passes::ort {
namespace {

using graph::Builder;
using graph::Value;
using enum ElementType;

bool isByte(ElementType type) { return type == kUint8 || type == kInt8; }

Verdict checkQLinear(const NodeContext& context) {
  const std::optional<QLinearOp> read = readQLinear(context.node);
  if (!read) return {.refusal = "its channels come last"};
  if (read->result.zeroPoint == nullptr && !isByte(context.type(0))) {
    return {.refusal = "the type of its result is not known; give inputs with --sample"};
  }
  return {10};
}

Values qlinear(Builder& build, const NodeContext& context) {
  const QLinearOp read = readQLinear(context.node).value();
  Values operands;
  for (const QLinearOp::Operand& operand : read.operands) {
    operands.push_back(dequantise(build, operand));
  }
  Value* zero = read.result.zeroPoint;
  return {build.op("QuantizeLinear", {addFloatOp(build, context.node, operands), read.result.scale,
                                      zero != nullptr ? zero : scalar(build, 0, context.type(0))})};
}

// Null zero points are omitted.
Value* integerProduct(Builder& build, Values inputs) {
  while (inputs.back() == nullptr) inputs.pop_back();
  return build.op("MatMulInteger", std::move(inputs));
}

Values dynamicProduct(Builder& build, const NodeContext& context) {
  const graph::Node& a = build.rewriter().add({"DynamicQuantizeLinear", {context.input(0)}, {}, 3});
  Value* sums = integerProduct(
      build, {&a.output(0), context.input(1), &a.output(2), context.node.optionalInput(3)});
  Value* y = build.mul(build.cast(sums, kFloat), build.mul(&a.output(1), context.input(2)));
  return {plusInput(build, y, context, 4)};
}

Values scaledProduct(Builder& build, const NodeContext& context) {
  Value* sums =
      integerProduct(build, {context.input(0), context.input(1), context.node.optionalInput(4),
                             context.node.optionalInput(5)});
  Value* y =
      build.mul(build.cast(sums, context.type(2)), build.mul(context.input(2), context.input(3)));
  return {plusInput(build, y, context, 6)};
}

// Weights stay constants, which is what an int8 layer needs.
Value* transposedBytes(Builder& build, Value* matrix) {
  const std::optional<Tensor> stored = matrix->view();
  if (!stored || stored->shape().size() != 2) return build.transpose(matrix, {1, 0});
  const auto [rows, columns] = std::pair(stored->shape()[0], stored->shape()[1]);
  const Tensor result(stored->type(), {columns, rows});
  for (int64_t i = 0; i < result.size(); ++i) {
    result.bytes()[i] = stored->bytes()[i % rows * columns + i / rows];
  }
  return build.constant(result);
}

// The bias is int32, in units of the product. Without a scale of its own, the result is float32.
Values quantisedGemm(Builder& build, const NodeContext& context) {
  const auto operand = [&](size_t input, const char* transposed) {
    return context.integer(transposed, 0) != 0 ? transposedBytes(build, context.input(input))
                                               : context.input(input);
  };
  Value* sums =
      integerProduct(build, {operand(0, "transA"), operand(3, "transB"),
                             context.node.optionalInput(2), context.node.optionalInput(5)});
  const float alpha = context.real("alpha", 1);
  Value* scale = build.mul(alpha == 1 ? context.input(1) : build.times(context.input(1), alpha),
                           context.input(4));
  Value* y = build.mul(build.cast(plusInput(build, sums, context, 6), kFloat), scale);
  if (context.node.optionalInput(7) == nullptr) return {y};
  return {build.op("QuantizeLinear", {y, context.input(7), context.input(8)})};
}

// ORT's versions of QuantizeLinear and DequantizeLinear have types and axes ahead of their opsets.
Verdict checkQuantiser(const NodeContext& context) {
  const bool quantises = context.node.op() == "QuantizeLinear";
  const ElementType stored = context.node.optionalInput(2) != nullptr ? context.type(2)
                             : quantises                              ? kUint8
                                                                      : context.type(0);
  if (!isByte(stored) && stored != kInt32) return {21};
  if (context.type(1) != kFloat) return {19};
  return {context.rank(1) == 0 ? 10 : 13};
}

Values quantiser(Builder& build, const NodeContext& context) {
  return {build.op(context.node.op(), {context.node.inputs().begin(), context.node.inputs().end()},
                   context.rank(1) == 0 ? std::vector<graph::Attribute>()
                                        : attributesNamed(context.node, {"axis"}))};
}

}  // namespace

void addQuantisedRules(Rules& rules) {
  for (const char* op :
       {"QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearGlobalAveragePool",
        "QLinearLeakyRelu", "QLinearMul", "QLinearSigmoid", "QLinearSoftmax", "QLinearWhere"}) {
    rules.push_back({op, {kDomain}, "", checkQLinear, qlinear});
  }
  rules.push_back({"DynamicQuantizeMatMul", {kDomain}, "", always(11), dynamicProduct});
  rules.push_back({"MatMulIntegerToFloat", {kDomain}, "", typed(10, 2), scaledProduct});
  rules.push_back({"QGemm", {kDomain}, "", always(10), quantisedGemm});
  for (const char* op : {"QuantizeLinear", "DequantizeLinear"}) {
    rules.push_back({op, {kDomain}, "", checkQuantiser, quantiser});
  }
}

}  // namespace graft::passes::ort
