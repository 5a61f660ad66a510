// Exporters spell these activations as x times a gate that is made of x, in up to nine nodes. As
// one node that takes one pass over memory, or none after a layer.
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

using Kind = Activation::Kind;

// A polynomial of x, from its constant on.
using Cubic = std::array<float, 4>;
constexpr Cubic kX = {0, 1};

std::optional<Cubic> productOf(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size() || !std::isnormal(a[i] * b[j])) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// x * sigmoid(factor * inner)
std::optional<Epilogue> sigmoidGate(const Cubic& inner, float factor, float scale) {
  if (inner[0] != 0 || inner[2] != 0) return std::nullopt;
  const float slope = factor * inner[1];
  if (inner[3] != 0) return Epilogue{{Kind::kCubicSwish, slope, factor * inner[3]}, scale};
  return Epilogue{{slope == 1 ? Kind::kSilu : Kind::kSwish, slope}, scale};
}

// x * outer(core(inner)), where `outer` is linear.
std::optional<Epilogue> gated(const Activation& outer, const Activation& core, const Cubic& inner) {
  const bool isLinear = inner[2] == 0 && inner[3] == 0;
  if (outer.beta == outer.alpha) {
    if (core.kind == Kind::kTanh) return sigmoidGate(inner, 2, 2 * outer.alpha);
    if (core.kind == Kind::kErf && isLinear && inner[0] == 0 &&
        std::abs(inner[1] - 0.70710678F) <= 1.5e-7F) {
      return Epilogue{{Kind::kGelu}, 2 * outer.alpha};
    }
  }
  if (outer.beta != 0) return std::nullopt;
  if (core.kind == Kind::kSigmoid) return sigmoidGate(inner, 1, outer.alpha);
  if (core.kind != Kind::kLinear || !isLinear) return std::nullopt;
  return Epilogue{
      {Kind::kHardSwish, core.alpha * inner[1], core.alpha * inner[0] + core.beta, core.bounds},
      outer.alpha};
}

// The linear part of a hard swish takes in its scale. Otherwise x * 6 could overflow before the
// division by 6, which some exporters put first.
void scaleHardSwish(Epilogue& gate) {
  Activation& line = gate.activation;
  if (line.kind != Kind::kHardSwish || !(gate.scale > 0 && gate.scale < 1)) return;
  for (float* number : {&line.alpha, &line.beta, &line.bounds.low, &line.bounds.high}) {
    *number *= gate.scale;
  }
  gate.scale = 1;
}

// Goes up from a Mul, through nodes whose result has no other use.
class Match {
 public:
  explicit Match(Rewriter& graph) : graph_(graph) {}

  // Returns whether the Mul has become the new node.
  bool join(const Node& product, size_t gateSide) {
    x_ = product.inputs[1 - gateSide];
    const Activation factor = linearAbove(x_);
    const std::optional<Epilogue> gate = gateOf(product.inputs[gateSide]);
    if (!gate || factor.beta != 0 || x_ == kAbsent) return false;
    Node joined{.type = "Gate", .name = product.name, .inputs = {x_}, .op = &gatedActivationOp()};
    joined.epilogue = {gate->activation, gate->scale * factor.alpha};
    taken_.push_back(&product);
    if (const Node* next = scalingAfter(product, joined.epilogue.scale)) taken_.push_back(next);
    scaleHardSwish(joined.epilogue);
    joined.inputs.push_back(widest_);
    joined.outputs = taken_.back()->outputs;
    graph_.replace(taken_, std::move(joined));
    return true;
  }

 private:
  static constexpr size_t kMaxNodes = 16;

  // Null unless it may become a part of the gate.
  const Node* producerOf(int value) const {
    const Node* node = graph_.hasOneUse(value) ? graph_.producer(value) : nullptr;
    return node != nullptr && node->isFusable() && taken_.size() < kMaxNodes ? node : nullptr;
  }

  std::optional<Unary> unaryAbove(int value) const {
    const Node* node = producerOf(value);
    return node == nullptr ? std::nullopt : asUnary(*node, graph_.constants());
  }

  void broadcastWith(const Unary& unary) {
    if (unary.rank > rank_) std::tie(widest_, rank_) = std::pair(unary.widest, unary.rank);
  }

  // `value` moves up to the input of its producer.
  void pass(int& value, const Unary& unary) {
    taken_.push_back(graph_.producer(std::exchange(value, unary.input)));
    broadcastWith(unary);
  }

  Activation linearAbove(int& value) {
    Activation line;
    for (auto up = unaryAbove(value); up && up->activation.isAffine(); up = unaryAbove(value)) {
      line = {.alpha = line.alpha * up->activation.alpha,
              .beta = line.alpha * up->activation.beta + line.beta};
      pass(value, *up);
    }
    return line;
  }

  std::optional<Epilogue> gateOf(int value) {
    const Activation outer = linearAbove(value);
    const std::optional<Unary> core = unaryAbove(value);
    if (!core) return std::nullopt;
    pass(value, *core);
    if (const std::optional<Unary> up = unaryAbove(value);
        up && up->activation.kind == Kind::kSoftplus && core->activation.kind == Kind::kTanh) {
      pass(value, *up);
      if (value != x_ || outer.beta != 0) return std::nullopt;
      return Epilogue{{Kind::kMish}, outer.alpha};
    }
    const std::optional<Cubic> inner = cubicOf(value);
    return inner ? gated(outer, core->activation, *inner) : std::nullopt;
  }

  std::optional<Cubic> cubicOf(int value) {
    if (value == x_) return kX;
    if (const std::optional<Unary> up = unaryAbove(value)) {
      pass(value, *up);
      const std::optional<Cubic> base = cubicOf(value);
      return base ? applied(up->activation, *base) : std::nullopt;
    }
    const Node* node = producerOf(value);
    if (node == nullptr || (node->type != "Add" && node->type != "Mul") ||
        node->inputs.size() != 2) {
      return std::nullopt;
    }
    taken_.push_back(node);
    std::optional<Cubic> a = cubicOf(node->inputs[0]);
    const std::optional<Cubic> b = a ? cubicOf(node->inputs[1]) : std::nullopt;
    if (!a || !b) return std::nullopt;
    if (node->type == "Mul") return productOf(*a, *b);
    std::ranges::transform(*a, *b, a->begin(), std::plus());
    return a;
  }

  static std::optional<Cubic> applied(const Activation& activation, const Cubic& base) {
    if (activation.isAffine()) {
      std::optional<Cubic> line = productOf({activation.alpha}, base);
      if (line) (*line)[0] += activation.beta;
      return line;
    }
    const std::optional<Cubic> square = productOf(base, base);
    if (activation.kind == Kind::kSquare) return square;
    return activation.kind == Kind::kCube && square ? productOf(*square, base) : std::nullopt;
  }

  const Node* scalingAfter(const Node& product, float& scale) {
    const Node* user = graph_.soleUser(product.outputs[0]);
    const std::optional<Unary> next =
        user == nullptr ? std::nullopt : asUnary(*user, graph_.constants());
    if (!next || !next->activation.isAffine() || next->activation.beta != 0) return nullptr;
    scale *= next->activation.alpha;
    broadcastWith(*next);
    return user;
  }

  Rewriter& graph_;
  int x_ = kAbsent;
  std::vector<const Node*> taken_;
  int widest_ = kAbsent;
  int64_t rank_ = 0;
};

}  // namespace

void fuseGatedActivations(Rewriter& graph) {
  graph.forEachNode([&](const Node& node) {
    if (node.type != "Mul" || !node.isFusable() || node.inputs.size() != 2) return;
    if (!Match(graph).join(node, 1)) Match(graph).join(node, 0);
  });
}

}  // namespace graft::engine::cpu
