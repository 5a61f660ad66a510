#include "engine/cpu/plan/fuse.h"

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {
namespace {

using Kind = Activation::Kind;
using Residual = Epilogue::Residual;

// Nodes of one tensor that follow each other, as after(core(before(x))) with two lines.
struct Chain {
  int end;
  std::vector<size_t> nodes;
  Activation before;
  std::optional<Activation> core;
  Activation after;

  bool append(const Activation& next) {
    if (next.isAffine()) {
      Activation& line = core ? after : before;
      line = {.alpha = next.alpha * line.alpha, .beta = next.alpha * line.beta + next.beta};
    } else if (!core) {
      core = next;
    } else if (core->kind == Kind::kSoftplus && next.kind == Kind::kTanh && after.isIdentity() &&
               !isMishGate) {
      isMishGate = true;
    } else {
      return false;
    }
    return true;
  }

  bool isMishGate = false;
};

bool isNear(float number, float wanted) { return std::abs(number - wanted) <= 2e-7F * wanted; }

// What x times the gate is, as an activation and its scale.
std::optional<Epilogue> gated(const Chain& gate) {
  if (!gate.core) return std::nullopt;
  const auto& [before, core, after] = std::tie(gate.before, *gate.core, gate.after);
  if (core.kind == Kind::kErf && isNear(before.alpha, 0.70710678F) && before.beta == 0 &&
      after.alpha == after.beta) {
    return Epilogue{{Kind::kGelu}, 2 * after.alpha};
  }
  if (after.beta != 0) return std::nullopt;
  if (core.kind == Kind::kLine) {
    return Epilogue{{Kind::kGatedLine, core.alpha * before.alpha,
                     core.alpha * before.beta + core.beta, core.bounds},
                    after.alpha};
  }
  if (!before.isIdentity() || (core.kind != Kind::kSigmoid && !gate.isMishGate)) {
    return std::nullopt;
  }
  return Epilogue{{gate.isMishGate ? Kind::kMish : Kind::kSilu}, after.alpha};
}

class Fuser {
 public:
  explicit Fuser(Subgraph& graph)
      : graph_(graph), users_(graph.constants.size()), gone_(graph.nodes.size()) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const int value : graph.nodes[i].inputs) {
        if (value != kAbsent) users_[value].push_back(i);
      }
    }
    for (const Subgraph::Port& output : graph.outputs) users_[output.value].push_back(kOutside);
  }

  // A layer takes the place of the last node that it took in, where its residual exists.
  void run() {
    std::vector<std::optional<Node>> placed(graph_.nodes.size());
    for (size_t i = 0; i < placed.size(); ++i) {
      if (gone_[i]) continue;
      Node& node = graph_.nodes[i];
      gone_[i] = true;
      last_ = i;
      if (node.op->hasEpilogue && !node.evaluated) grow(node);
      placed[last_] = std::move(node);
    }
    graph_.nodes.clear();
    for (std::optional<Node>& node : placed) {
      if (node) graph_.nodes.push_back(std::move(*node));
    }
  }

 private:
  static constexpr size_t kOutside = SIZE_MAX;

  bool isFree(size_t user) const { return user != kOutside && !gone_[user]; }

  size_t soleUser(int value) const {
    return users_[value].size() == 1 && isFree(users_[value][0]) ? users_[value][0] : kOutside;
  }

  void take(Node& layer, size_t user) {
    gone_[user] = true;
    last_ = std::max(last_, user);
    layer.outputs[0] = graph_.nodes[user].outputs[0];
  }

  void grow(Node& layer) {
    rank_ = layer.filter ? layer.filter->form().rank : 0;
    while (layer.filter && foldIntoWeights(layer)) {
    }
    if (layer.filter || layer.op->takesResidual) takeResidual(layer, Residual::kBefore);
    if (!takeActivation(layer) || !layer.filter) return;
    for (size_t user = soleUser(layer.outputs[0]); user != kOutside;
         user = soleUser(layer.outputs[0])) {
      const std::optional<Activation> line = activationOf(user, layer.outputs[0]);
      if (!line || !line->isAffine()) break;
      layer.epilogue.scale *= line->alpha;
      layer.epilogue.shift = layer.epilogue.shift * line->alpha + line->beta;
      take(layer, user);
    }
    if (layer.residual == kAbsent) takeResidual(layer, Residual::kAfter);
  }

  // The node's other inputs must be constants that add no axis.
  std::optional<Activation> activationOf(size_t user, int value) const {
    const Node& node = graph_.nodes[user];
    if (node.op->activation == nullptr || std::ranges::count(node.inputs, value) != 1) {
      return std::nullopt;
    }
    if (node.inputs[0] != value && node.op->firstSetting == 1) return std::nullopt;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == value || node.inputs[i] == kAbsent) continue;
      const Constant* other = constantOf(node, i, graph_.constants);
      if (other == nullptr || (i < node.op->firstSetting && other->dims.rank() > rank_)) {
        return std::nullopt;
      }
    }
    return node.op->activation(node, graph_.constants);
  }

  std::optional<Affine> affineOf(size_t user, const Node& layer) const {
    const Node& node = graph_.nodes[user];
    const Filter& filter = *layer.filter;
    if (const auto line = activationOf(user, layer.outputs[0]); line && line->isAffine()) {
      return Affine{{line->alpha}, {line->beta}};
    }
    std::array<const Constant*, 4> others{};
    if (node.type == "BatchNormalization" && rank_ + filter.form().channelAxis == 1) {
      for (size_t i = 0; i < others.size(); ++i) {
        others[i] = constantOf(node, i + 1, graph_.constants);
      }
      if (std::ranges::count(others, nullptr) > 0) return std::nullopt;
      return affineOfNorm(node, others);
    }
    if ((node.type != "Add" && node.type != "Mul") || node.inputs.size() != 2) return std::nullopt;
    const Constant* other =
        constantOf(node, node.inputs[0] == layer.outputs[0] ? 1 : 0, graph_.constants);
    const int64_t axis = filter.form().channelAxis;
    if (other == nullptr || other->dims.rank() > rank_ || other->dims.rank() < -axis ||
        other->count() != filter.form().outputs() || other->dims[axis] != filter.form().outputs() ||
        !std::ranges::all_of(other->floats(), [](float x) { return std::isfinite(x); })) {
      return std::nullopt;
    }
    const std::vector<float> numbers(other->floats().begin(), other->floats().end());
    return node.type == "Add" ? Affine{{1}, numbers} : Affine{numbers, {0}};
  }

  bool foldIntoWeights(Node& layer) {
    const size_t user = soleUser(layer.outputs[0]);
    const std::optional<Affine> affine = user == kOutside ? std::nullopt : affineOf(user, layer);
    if (!affine) return false;
    layer.filter->fold(affine->scale, affine->shift);
    take(layer, user);
    return true;
  }

  void takeResidual(Node& layer, Residual when) {
    const size_t user = soleUser(layer.outputs[0]);
    if (user == kOutside) return;
    const Node& node = graph_.nodes[user];
    if ((node.type != "Add" && node.type != "Sum") || node.inputs.size() != 2) return;
    layer.residual = node.inputs[node.inputs[0] == layer.outputs[0] ? 1 : 0];
    if (layer.residual == kAbsent) return;
    layer.epilogue.residual = when;
    take(layer, user);
  }

  // From `value` through `user` on, as long as each result has one use. Gives the next user too.
  std::pair<Chain, size_t> follow(int value, size_t user) const {
    Chain chain{value};
    while (user != kOutside) {
      const std::optional<Activation> next = activationOf(user, chain.end);
      if (!next || !chain.append(*next)) break;
      chain.nodes.push_back(user);
      chain.end = graph_.nodes[user].outputs[0];
      user = soleUser(chain.end);
    }
    return {chain, user};
  }

  // One node, or x times a gate that is made of x: SiLU, hard swish, GELU and Mish as exporters
  // spell them.
  bool takeActivation(Node& layer) {
    const int x = layer.outputs[0];
    if (const size_t user = soleUser(x); user != kOutside) {
      const std::optional<Activation> one = activationOf(user, x);
      // Outside a layer, a product and a sum must keep their own roundings: a Floor may follow.
      if (!one || (one->isAffine() && !layer.filter)) return false;
      layer.epilogue.activation = *one;
      take(layer, user);
      return true;
    }
    const std::vector<size_t>& users = users_[x];
    if (users.size() != 2 || !isFree(users[0]) || !isFree(users[1])) return false;
    auto [gate, product] = follow(x, users[0]);
    auto [factor, other] = follow(x, users[1]);
    if (!gate.core) std::swap(gate, factor);
    const std::optional<Epilogue> both = gated(gate);
    if (!both || product != other || product == kOutside || graph_.nodes[product].type != "Mul" ||
        graph_.nodes[product].inputs.size() != 2 || factor.core || factor.before.beta != 0) {
      return false;
    }
    layer.epilogue.activation = both->activation;
    layer.epilogue.scale = both->scale * factor.before.alpha;
    for (const Chain* chain : {&gate, &factor}) {
      for (const size_t node : chain->nodes) take(layer, node);
    }
    take(layer, product);
    return true;
  }

  Subgraph& graph_;
  std::vector<std::vector<size_t>> users_;
  std::vector<bool> gone_;
  /// Of the layer that is growing.
  size_t last_ = 0;
  int64_t rank_ = 0;
};

}  // namespace

void fuse(Subgraph& graph) { Fuser(graph).run(); }

}  // namespace graft::engine::cpu
