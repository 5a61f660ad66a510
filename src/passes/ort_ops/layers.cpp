// Convolutions and matrix products with an activation, a residual, a scale or a transpose fused in.
#include <map>
#include <numeric>

#include "passes/ort_ops/rules.h"
#include "support/error.h"

namespace graft::passes::ort {
namespace {

using graph::Builder;
using graph::floatAttribute;
using graph::Value;

// How many `activation_params` each activation of FusedConv takes.
const std::map<std::string, size_t>& convActivations() {
  static const std::map<std::string, size_t> kAll = {
      {"", 0},     {"Clip", 2},    {"HardSigmoid", 2}, {"HardSwish", 0}, {"LeakyRelu", 1},
      {"Relu", 0}, {"Sigmoid", 0}, {"Silu", 0},        {"Tanh", 0}};
  return kAll;
}

Verdict unknownActivation(const std::string& name) {
  return {.refusal = fmt::format("Graft does not know its activation '{}'", name)};
}

Verdict checkFusedConv(const NodeContext& context) {
  const std::string name = context.text("activation", "");
  const auto known = convActivations().find(name);
  if (known == convActivations().end()) return unknownActivation(name);
  if (context.numbers("activation_params").size() < known->second) {
    return {.refusal = fmt::format("its {} lacks `activation_params`", name)};
  }
  return name == "Clip" ? typed(7, 1)(context) : Verdict{7};
}

Value* convActivation(Builder& build, const NodeContext& context, Value* x) {
  const std::string name = context.text("activation", "");
  const std::vector<double> given = context.numbers("activation_params");
  const std::vector<float> params(given.begin(), given.end());
  const auto hardSigmoid = [&](float alpha, float beta) {
    return build.op("HardSigmoid", {x},
                    {floatAttribute("alpha", alpha), floatAttribute("beta", beta)});
  };
  if (name == "LeakyRelu") return build.op(name, {x}, {floatAttribute("alpha", params[0])});
  if (name == "HardSigmoid") return hardSigmoid(params[0], params[1]);
  if (name == "HardSwish") return build.mul(x, hardSigmoid(1.0F / 6, 0.5F));
  if (name == "Silu") return build.mul(x, build.op("Sigmoid", {x}));
  if (name != "Clip") return name.empty() ? x : build.op(name, {x});
  if (build.opset() < 11) {
    return build.op(name, {x},
                    {floatAttribute("min", params[0]), floatAttribute("max", params[1])});
  }
  return build.op(name, {x, scalar(build, params[0], context.type(1)),
                         scalar(build, params[1], context.type(1))});
}

Values fusedConv(Builder& build, const NodeContext& context) {
  Values inputs = {context.input(0), context.input(1)};
  if (Value* bias = context.node.optionalInput(2)) inputs.push_back(bias);
  Value* y = build.op("Conv", inputs,
                      attributesNamed(context.node, {"auto_pad", "dilations", "group",
                                                     "kernel_shape", "pads", "strides"}));
  return {convActivation(build, context, plusInput(build, y, context, 3))};
}

Verdict checkFusedGemm(const NodeContext& context) {
  constexpr std::array<std::string_view, 10> kStandard = {
      "",     "Elu",     "HardSigmoid", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh"};
  const std::string name = context.text("activation", "");
  const int64_t opset = context.node.optionalInput(2) == nullptr ? 11 : 7;
  if (name == "ThresholdedRelu") return {std::max<int64_t>(opset, 10)};
  if (name == "ScaledTanh" || name == "ParametricSoftplus") return typed(opset, 1)(context);
  return std::ranges::count(kStandard, name) > 0 ? Verdict{opset} : unknownActivation(name);
}

Values fusedGemm(Builder& build, const NodeContext& context) {
  Value* y = build.op("Gemm", {context.node.inputs().begin(), context.node.inputs().end()},
                      attributesNamed(context.node, {"alpha", "beta", "transA", "transB"}));
  const std::string name = context.text("activation", "");
  if (name.empty()) return {y};
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    const auto scaled = [&](Value* x, const char* factor) {
      return build.mul(x, scalar(build, context.real(factor, 1), context.type(1)));
    };
    return {
        scaled(build.op(name == "ScaledTanh" ? "Tanh" : "Softplus", {scaled(y, "activation_beta")}),
               "activation_alpha")};
  }
  constexpr std::string_view kPrefix = "activation_";
  std::vector<graph::Attribute> own =
      attributesNamed(context.node, {"activation_alpha", "activation_beta", "activation_gamma"});
  for (graph::Attribute& attribute : own) attribute.mutable_name()->erase(0, kPrefix.size());
  return {build.op(name, {y}, own)};
}

bool hasFlag(const NodeContext& context, const char* stem, size_t input) {
  return context.integer(fmt::format("{}{}", stem, input == 0 ? 'A' : 'B'), 0) != 0;
}

Verdict checkFusedMatMul(const NodeContext& context) {
  for (const size_t input : {0, 1}) {
    if ((hasFlag(context, "trans", input) || hasFlag(context, "transBatch", input)) &&
        context.rank(input) < 0) {
      return {.refusal = "the rank of what it transposes is not known; give inputs with --sample"};
    }
  }
  return context.real("alpha", 1) == 1 ? Verdict{7} : typed(7)(context);
}

// `transBatch` moves the first axis behind the batch axes, and `trans` then swaps the last two.
Value* matMulOperand(Builder& build, const NodeContext& context, size_t input) {
  if (context.rank(input) < 2) return context.input(input);
  std::vector<int64_t> order(context.rank(input));
  std::iota(order.begin(), order.end(), 0);
  if (hasFlag(context, "transBatch", input)) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (hasFlag(context, "trans", input)) std::swap(order.back(), order[order.size() - 2]);
  return std::ranges::is_sorted(order) ? context.input(input)
                                       : build.transpose(context.input(input), order);
}

Values fusedMatMul(Builder& build, const NodeContext& context) {
  Value* y =
      build.op("MatMul", {matMulOperand(build, context, 0), matMulOperand(build, context, 1)});
  const float alpha = context.real("alpha", 1);
  return {alpha == 1 ? y : build.mul(y, scalar(build, alpha, context.type(0)))};
}

}  // namespace

void addLayerRules(Rules& rules) {
  rules.push_back({"FusedConv", {kDomain}, "", checkFusedConv, fusedConv});
  rules.push_back({"FusedGemm", {kDomain}, "", checkFusedGemm, fusedGemm});
  for (const char* op : {"FusedMatMul", "TransposeMatMul"}) {
    rules.push_back({op, {kDomain}, "", checkFusedMatMul, fusedMatMul});
  }
}

}  // namespace graft::passes::ort
