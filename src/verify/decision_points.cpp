#include "verify/decision_points.h"

#include <algorithm>

namespace graft::verify {

using graph::Node;
using graph::Trait;
using graph::Value;

DecisionPoints::DecisionPoints(const graph::Model& model)
    : model_(model), types_(graph::inferShapes(model)), varying_(graph::dependingOnInputs(model)) {
  const auto after = [&](Trait traits) {
    return graph::downstreamOf(model, [&](const Node& node) { return decides(node, traits); });
  };
  selected_ = after(Trait::kSelects);
  stepped_ = after(Trait::kRounds);
  quantised_ = after(Trait::kQuantises);
  random_ = graph::downstreamOf(model, [](const Node& node) {
    const Value* training = node.is("Dropout") ? node.optionalInput(2) : nullptr;
    return node.holds(Trait::kRandom) || (training != nullptr && node.ints("", 2) != Shape{0});
  });
}

bool DecisionPoints::mayBeFloat(const Value* value) const {
  const ElementType type = types_.at(*value).type;
  return isFloating(type) || type == ElementType::kUnknown;
}

bool DecisionPoints::decides(const Node& node, Trait traits) const {
  const bool truncates = node.isAnyOf({"Cast", "CastLike"}) && !mayBeFloat(&node.output()) &&
                         graph::OpTraits{traits}.has(Trait::kRounds);
  return (truncates || node.holds(traits)) &&
         std::ranges::any_of(node.dependencies(), [&](const Value* input) {
           return varying_.contains(input) && mayBeFloat(input);
         });
}

bool DecisionPoints::isDiscrete(const std::string& name) const {
  const Value* value = model_.graph().find(name);
  for (; value != nullptr; value = value->producer()->optionalInput(0)) {
    const Node* node = value->producer();
    if (!mayBeFloat(value)) return true;
    if (node == nullptr) return false;
    if (node->isAnyOf({"Ceil", "Floor", "Hardmax", "Round", "Sign"})) return true;
    if (!node->has(Trait::kView | Trait::kCuts) && !node->isAnyOf({"Cast", "Transpose"})) {
      return false;
    }
  }
  return false;
}

Pairs DecisionPoints::before(const Pairs& pairs, Trait traits) const {
  return readBy(pairs, [&](const Node& node) { return decides(node, traits); });
}

Pairs DecisionPoints::beforeSelected(const Pairs& pairs) const {
  return readBy(pairs, [&](const Node& node) {
    return std::ranges::any_of(node.outputs(),
                               [&](const Value* v) { return selected_.contains(v); });
  });
}

Pairs DecisionPoints::readBy(const Pairs& pairs,
                             const std::function<bool(const Node&)>& reads) const {
  graph::ValueSet paired;
  for (const Pair& pair : pairs) paired.insert(model_.graph().find(pair.reference));
  std::vector<const Value*> pending;
  const auto addInputsOf = [&](const Node& node) {
    std::ranges::copy(node.dependencies(), std::back_inserter(pending));
  };
  for (const Node* node : model_.graph().nodes()) {
    if (reads(*node)) addInputsOf(*node);
  }
  graph::ValueSet seen;
  graph::ValueSet last;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!varying_.contains(value) || !seen.insert(value).second) continue;
    if (paired.contains(value) && mayBeFloat(value)) {
      last.insert(value);
    } else if (value->producer() != nullptr) {
      addInputsOf(*value->producer());
    }
  }
  Pairs result = pairs;
  std::erase_if(result, [&](const Pair& pair) {
    return !last.contains(model_.graph().find(pair.reference));
  });
  return result;
}

}  // namespace graft::verify
