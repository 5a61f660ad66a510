// Functions of one tensor.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

using Kind = Activation::Kind;
using Found = std::optional<Activation>;

void apply(Planner& p, const Activation& activation) {
  p.give(0, combined(p, Operation::kTake, {p.view(0)}, {activation}));
}

// For the ops whose settings are all attributes.
void convertActivation(Planner& p) { apply(p, p.node().op->activation(p.node(), {}).value()); }

template <Kind kKind>
Found plain(const Node& /*node*/, const Constants& /*constants*/) {
  return Activation{kKind};
}

template <float (*kFunction)(float)>
void convertOrEvaluate(Planner& p) {
  if (!p.node().evaluated) return convertActivation(p);
  const Constant& x = p.known(0);
  const auto whole = [&](int64_t i) {
    const int64_t number = x.ints()[i];
    const bool negated = p.node().type == "Neg" || number < 0;
    return negated ? static_cast<int64_t>(-static_cast<uint64_t>(number)) : number;
  };
  p.give(0, x.isFloat()
                ? computed(x.type, x.dims, [&](int64_t i) { return kFunction(x.floats()[i]); })
                : computed(x.type, x.dims, whole));
}

float negative(float x) { return -x; }
float size(float x) { return std::abs(x); }
float root(float x) { return std::sqrt(x); }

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
  const auto bound = [&](size_t input) { return p.has(input) ? &p.known(input) : nullptr; };
  if (p.node().evaluated && !p.known(0).isFloat()) {
    const Constant& x = p.known(0);
    const auto whole = [&](size_t input, int64_t fallback) {
      return p.has(input) ? spread(p, input, {1}).ints()[0] : fallback;
    };
    const int64_t low = whole(1, INT64_MIN);
    const int64_t high = whole(2, INT64_MAX);
    return p.give(0, computed(x.type, x.dims, [&](int64_t i) {
                    return std::min(std::max(x.ints()[i], low), high);
                  }));
  }
  const Activation clip = clipping(p.node(), bound(1), bound(2));
  if (!p.node().evaluated) return apply(p, clip);
  const Constant& x = p.known(0);
  p.give(0, computed(x.type, x.dims, [&](int64_t i) {
           return std::min(std::max(x.floats()[i], clip.bounds.low), clip.bounds.high);
         }));
}

Found powerOf(float exponent) {
  if (exponent == 0.5F) return Activation{Kind::kSqrt};
  if (exponent == 2) return Activation{Kind::kSquare};
  return exponent == 3 ? Found({Kind::kCube}) : std::nullopt;
}

Found power(const Node& node, const Constants& constants) {
  const Constant* exponent = constantOf(node, 1, constants);
  return exponent == nullptr ? std::nullopt : powerOf(exponent->scalar());
}

// A second input is a single number, which may add axes.
void applyWithNumber(Planner& p, const Epilogue& epilogue) {
  const View x = p.has(1) ? p.view(0).broadcast(broadcastDims(p.dims(0), p.dims(1))) : p.view(0);
  p.give(0, combined(p, Operation::kTake, {x}, epilogue));
}

}  // namespace

const Op& gateOp() {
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
  add("Exp", plain<Kind::kExp>);
  add("Mish", plain<Kind::kMish>);
  add("Reciprocal", plain<Kind::kReciprocal>);
  add("Sigmoid", plain<Kind::kSigmoid>);
  add("Softplus", plain<Kind::kSoftplus>);
  add("Tanh", plain<Kind::kTanh>);
  add("Relu", [](const Node&, const Constants&) -> Found { return Activation{.bounds = {0}}; });
  add("HardSwish", [](const Node&, const Constants&) -> Found {
    return Activation{Kind::kGatedLine, 1.0F / 6, 0.5F, {0, 1}};
  });
  add("HardSigmoid", [](const Node& node, const Constants&) -> Found {
    return Activation{Kind::kLine, node.real("alpha", 0.2F), node.real("beta", 0.5F), {0, 1}};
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
  table["Abs"] = {
      .convert = convertOrEvaluate<size>, .means = Means::kBoth, .activation = plain<Kind::kAbs>};
  table["Sqrt"] = {
      .convert = convertOrEvaluate<root>, .means = Means::kBoth, .activation = plain<Kind::kSqrt>};
  table["Neg"] = {.convert = convertOrEvaluate<negative>,
                  .means = Means::kBoth,
                  .activation = [](const Node&, const Constants&) -> Found {
                    return Activation{.alpha = -1, .beta = -0.0F};
                  }};
  table["Clip"] = {
      .convert = convertClip, .means = Means::kBoth, .firstSetting = 1, .activation = clip};
  table["Pow"] = {
      .convert = [](Planner& p) { applyWithNumber(p, {powerOf(p.known(1).scalar()).value()}); },
      .conditions = {{"its exponent is not a stored 0.5, 2 or 3",
                      [](const Site& site) {
                        return !site.inputs.contains(1) ||
                               !powerOf(site.inputs.at(1).scalar.value_or(0));
                      }}},
      .activation = power};
}

}  // namespace graft::engine::cpu
