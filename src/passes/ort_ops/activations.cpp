// The kinds of GELU. Each is spelt as PyTorch exports it, which is what runtimes fuse again.
#include <numbers>

#include "passes/ort_ops/rules.h"

namespace graft::passes::ort {
namespace {

using graph::Builder;
using graph::Value;

Values quickGelu(Builder& build, const NodeContext& context) {
  const float alpha = context.real("alpha", 1.702F);
  Value* x = context.input(0);
  Value* scaled = alpha == 1 ? x : build.mul(x, scalar(build, alpha, context.type(0)));
  return {build.mul(x, build.op("Sigmoid", {scaled}))};
}

Values exactGelu(Builder& build, const NodeContext& context) {
  const auto number = [&](float value) { return scalar(build, value, context.type(0)); };
  Value* x = plusInput(build, context.input(0), context, 1);
  if (build.opset() >= 20) return {build.op("Gelu", {x})};
  Value* erf = build.op("Erf", {build.div(x, number(std::numbers::sqrt2_v<float>))});
  return {build.mul(build.mul(x, build.add(erf, number(1))), number(0.5F))};
}

Values tanhGelu(Builder& build, const NodeContext& context) {
  constexpr float kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto number = [&](float value) { return scalar(build, value, context.type(0)); };
  Value* x = plusInput(build, context.input(0), context, 1);
  if (build.opset() >= 20) {
    return {build.op("Gelu", {x}, {graph::stringAttribute("approximate", "tanh")})};
  }
  Value* cubic = build.add(x, build.mul(build.op("Pow", {x, number(3)}), number(0.044715F)));
  Value* tanh = build.op("Tanh", {build.mul(cubic, number(kRootOfTwoOverPi))});
  return {build.mul(build.mul(x, number(0.5F)), build.add(tanh, number(1)))};
}

}  // namespace

void addActivationRules(Rules& rules) {
  rules.push_back({"QuickGelu", {kDomain}, "", typed(7), quickGelu});
  rules.push_back({"Gelu", {kDomain}, "", typed(9), exactGelu});
  rules.push_back({"BiasGelu", {kDomain}, "", typed(9), exactGelu});
  rules.push_back({"FastGelu", {kDomain}, "", typed(7), tanhGelu});
}

}  // namespace graft::passes::ort
