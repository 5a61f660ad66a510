// Functions of one tensor.
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

using Kind = Activation::Kind;
using Found = std::optional<Activation>;

void apply(Planner& p, const Activation& activation) {
  p.give(0, elementWise(p, Operation::kIdentity, {p.view(0)}, {activation}));
}

// For the ops whose settings are all attributes.
void convertActivation(Planner& p) { apply(p, p.node().op->activation(p.node(), {}).value()); }

template <Kind kKind>
Found plain(const Node& /*node*/, const Constants& /*constants*/) {
  return Activation{kKind};
}

template <GenericOp kOnIntegers>
void convertOnAnyType(Planner& p) {
  const View x = p.view(0);
  if (x.type == kFloat32) return convertActivation(p);
  p.give(0, generic(p, kOnIntegers, x.type, {x}));
}

// A missing bound is the largest finite number.
Activation clipping(const Node& node, const Constant* low, const Constant* high) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return {.bounds = {low == nullptr ? node.real("min", -kLargest) : low->scalar(),
                     high == nullptr ? node.real("max", kLargest) : high->scalar()}};
}

Found clip(const Node& node, const Constants& constants) {
  const std::array bounds = {constantOf(node, 1, constants), constantOf(node, 2, constants)};
  for (size_t i = 0; i < bounds.size(); ++i) {
    if (bounds[i] == nullptr && node.input(i + 1) != kAbsent) return std::nullopt;
  }
  return clipping(node, bounds[0], bounds[1]);
}

void convertClip(Planner& p) {
  View x = p.view(0);
  const auto bound = [&](size_t input) { return p.has(input) ? &p.known(input) : nullptr; };
  if (x.type == kFloat32) return apply(p, clipping(p.node(), bound(1), bound(2)));
  if (p.has(1)) x = generic(p, GenericOp::kMax, x.type, {x, p.reshaped(p.view(1), {})});
  if (p.has(2)) x = generic(p, GenericOp::kMin, x.type, {x, p.reshaped(p.view(2), {})});
  p.give(0, x);
}

Found powerOf(float exponent) {
  if (exponent == 0.5F) return Activation{Kind::kSqrt};
  if (exponent == 2) return Activation{Kind::kSquare};
  return exponent == 3 ? Found(Activation{Kind::kCube}) : std::nullopt;
}

Found power(const Node& node, const Constants& constants) {
  const Constant* exponent = constantOf(node, 1, constants);
  if (exponent == nullptr || exponent->count() != 1) return std::nullopt;
  return powerOf(exponent->cast(kFloat32).scalar());
}

// A second input is a single number, which may add axes.
void applyWithNumber(Planner& p, const Epilogue& epilogue) {
  const View x = p.has(1) ? p.view(0).broadcast(broadcastDims(p.dims(0), p.dims(1))) : p.view(0);
  p.give(0, elementWise(p, Operation::kIdentity, {x}, epilogue));
}

void convertPow(Planner& p) {
  const View x = p.view(0);
  if (x.type == kFloat32 && p.isKnown(1) && p.dims(1).count() == 1) {
    if (const Found simple = powerOf(p.known(1).cast(kFloat32).scalar())) {
      return applyWithNumber(p, {*simple});
    }
  }
  p.give(0, generic(p, GenericOp::kPow, x.type, {x, p.view(1)}));
}

}  // namespace

const Op& gatedActivationOp() {
  static const Op kOp = {.convert = [](Planner& p) { applyWithNumber(p, p.node().epilogue); },
                         .activation = [](const Node& node, const Constants&) -> Found {
                           return node.epilogue.activation;
                         }};
  return kOp;
}

void addActivations(OpTable& table) {
  const auto add = [&](const char* type, Found (*activation)(const Node&, const Constants&)) {
    table[type] = {.convert = convertActivation, .activation = activation};
  };
  add("Erf", plain<Kind::kErf>);
  add("Cos", plain<Kind::kCos>);
  add("Log", plain<Kind::kLog>);
  add("Sin", plain<Kind::kSin>);
  add("Sqrt", plain<Kind::kSqrt>);
  add("Exp", plain<Kind::kExp>);
  add("Mish", plain<Kind::kMish>);
  add("Reciprocal", plain<Kind::kReciprocal>);
  add("Sigmoid", plain<Kind::kSigmoid>);
  add("Softplus", plain<Kind::kSoftplus>);
  add("Tanh", plain<Kind::kTanh>);
  add("Relu", [](const Node&, const Constants&) -> Found { return Activation{.bounds = {0}}; });
  add("HardSwish", [](const Node&, const Constants&) -> Found {
    return Activation{Kind::kHardSwish, 1.0F / 6, 0.5F, {0, 1}};
  });
  add("HardSigmoid", [](const Node& node, const Constants&) -> Found {
    return Activation{Kind::kLinear, node.real("alpha", 0.2F), node.real("beta", 0.5F), {0, 1}};
  });
  add("LeakyRelu", [](const Node& node, const Constants&) -> Found {
    return Activation{Kind::kLeaky, node.real("alpha", 0.01F)};
  });
  add("Elu", [](const Node& node, const Constants&) -> Found {
    return Activation{Kind::kElu, node.real("alpha", 1)};
  });
  add("Gelu", [](const Node& node, const Constants&) -> Found {
    if (node.text("approximate", "none") != "tanh") return Activation{Kind::kGelu};
    return Activation{Kind::kCubicSwish, 1.59576912F, 0.0713548163F};
  });
  table["Abs"] = {.convert = convertOnAnyType<GenericOp::kAbs>,
                  .takesIntegers = true,
                  .activation = plain<Kind::kAbs>};
  table["Neg"] = {.convert = convertOnAnyType<GenericOp::kNeg>,
                  .takesIntegers = true,
                  .activation = [](const Node&, const Constants&) -> Found {
                    return Activation{.alpha = -1, .beta = -0.0F};
                  }};
  table["Clip"] = {
      .convert = convertClip, .takesIntegers = true, .firstSetting = 1, .activation = clip};
  table["Pow"] = {.convert = convertPow,
                  .takesIntegers = true,
                  .conditions = {{"it has an integer base and a real exponent",
                                  [](const NodeContext& context) {
                                    return !isReal(context.type(0)) && isReal(context.type(1));
                                  }}},
                  .activation = power};
}

}  // namespace graft::engine::cpu
