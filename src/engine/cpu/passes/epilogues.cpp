#include <set>

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

using Residual = Epilogue::Residual;

class Fuser {
 public:
  explicit Fuser(Rewriter& graph) : graph_(graph) {}

  void visit(const Node& node) {
    if (fused_.contains(&node) || !node.op->hasEpilogue || !node.isFusable()) return;
    Node layer = node;
    taken_ = {&node};
    grow(layer);
    fused_.insert(&graph_.replace(taken_, std::move(layer)));
  }

 private:
  // Null if it is another layer by now.
  const Node* soleUser(int value) const {
    const Node* user = graph_.soleUser(value);
    return fused_.contains(user) ? nullptr : user;
  }

  void take(Node& layer, const Node* user) {
    taken_.push_back(user);
    layer.outputs[0] = user->outputs[0];
  }

  void grow(Node& layer) {
    rank_ = layer.filter ? layer.filter->shape().rank : 0;
    while (layer.filter && foldIntoWeights(layer)) {
    }
    if (layer.filter || layer.op->takesResidual) takeResidual(layer, Residual::kBefore);
    if (!takeActivation(layer) || !layer.filter) return;
    for (const Node* user = soleUser(layer.outputs[0]); user != nullptr;
         user = soleUser(layer.outputs[0])) {
      const std::optional<Activation> line = activationOf(user);
      if (!line || !line->isAffine()) break;
      layer.epilogue.scale *= line->alpha;
      layer.epilogue.shift = layer.epilogue.shift * line->alpha + line->beta;
      take(layer, user);
    }
    if (layer.residual == kAbsent) takeResidual(layer, Residual::kAfter);
  }

  // Of the layer's output, if that gains no axis.
  std::optional<Activation> activationOf(const Node* user) const {
    const std::optional<Unary> unary = asUnary(*user, graph_.constants());
    return unary && unary->rank <= rank_ ? std::optional(unary->activation) : std::nullopt;
  }

  std::optional<Affine> affineOf(const Node* user, const Node& layer) const {
    const Node& node = *user;
    const Filter& filter = *layer.filter;
    if (const auto line = activationOf(user); line && line->isAffine()) {
      return Affine{{line->alpha}, {line->beta}};
    }
    std::array<const Constant*, 4> others{};
    if (node.type == "BatchNormalization" && rank_ + filter.shape().channelAxis == 1) {
      for (size_t i = 0; i < others.size(); ++i) {
        others[i] = constantOf(node, i + 1, graph_.constants());
      }
      if (std::ranges::count(others, nullptr) > 0) return std::nullopt;
      return affineOfNorm(node, others);
    }
    if ((node.type != "Add" && node.type != "Mul") || node.inputs.size() != 2) return std::nullopt;
    const Constant* other =
        constantOf(node, node.inputs[0] == layer.outputs[0] ? 1 : 0, graph_.constants());
    const int64_t axis = filter.shape().channelAxis;
    if (other == nullptr || other->dims.rank() > rank_ || other->dims.rank() < -axis ||
        other->count() != filter.shape().outputs() ||
        other->dims[axis] != filter.shape().outputs() ||
        !std::ranges::all_of(other->floats(), [](float x) { return std::isfinite(x); })) {
      return std::nullopt;
    }
    const std::vector<float> numbers(other->floats().begin(), other->floats().end());
    return node.type == "Add" ? Affine{{1}, numbers} : Affine{numbers, {0}};
  }

  bool foldIntoWeights(Node& layer) {
    const Node* user = soleUser(layer.outputs[0]);
    const std::optional<Affine> affine = user == nullptr ? std::nullopt : affineOf(user, layer);
    // A factor such as the lowest float, which makes a mask, would overflow the weights.
    const auto isHuge = [](float factor) { return std::abs(factor) > 0x1p24F; };
    if (!affine || std::ranges::any_of(affine->scale, isHuge)) return false;
    layer.filter->fold(affine->scale, affine->shift);
    take(layer, user);
    return true;
  }

  void takeResidual(Node& layer, Residual when) {
    const Node* user = soleUser(layer.outputs[0]);
    if (user == nullptr) return;
    const Node& node = *user;
    if ((node.type != "Add" && node.type != "Sum") || node.inputs.size() != 2) return;
    layer.residual = node.inputs[node.inputs[0] == layer.outputs[0] ? 1 : 0];
    if (layer.residual == kAbsent) return;
    layer.epilogue.residual = when;
    take(layer, user);
  }

  bool takeActivation(Node& layer) {
    const Node* user = soleUser(layer.outputs[0]);
    const std::optional<Activation> one = user == nullptr ? std::nullopt : activationOf(user);
    // Outside a layer, a product and a sum must keep their own roundings: a Floor may follow.
    if (!one || (one->isAffine() && !layer.filter)) return false;
    layer.epilogue.activation = *one;
    layer.epilogue.scale = user->epilogue.scale;
    take(layer, user);
    return true;
  }

  Rewriter& graph_;
  std::set<const Node*> fused_;
  // These two are of the layer that is growing.
  std::vector<const Node*> taken_;
  int64_t rank_ = 0;
};

}  // namespace

void fuseEpilogues(Rewriter& graph) {
  Fuser fuser(graph);
  graph.forEachNode([&](const Node& node) { fuser.visit(node); });
}

}  // namespace graft::engine::cpu
