#include "compile/value_info.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

// The inputs whose contents decide the shape of an output.
std::vector<const Value*> sizingInputs(const Node& node) {
  std::vector<const Value*> values;
  for (const size_t place : node.traits().sizes) {
    if (const Value* value = node.optionalInput(place)) values.push_back(value);
  }
  return values;
}

}  // namespace

ValueInfo::ValueInfo(const graph::Model& model, graph::ShapeTable example)
    : model_(model), inferred_(graph::inferShapes(model)), example_(std::move(example)) {
  addDeclared(model.graph());
  followBack(model.graph());
  markFloatsBehindSizes(model.graph());
  // A short vector of integers among the inputs is a setting, which samples give a range.
  for (const graph::Declaration* feed : model.graph().feeds()) {
    varying_.insert(feed->value);
    if (!isShapeTensor(*feed->value) || isFloating(feed->type())) fromData_.insert(feed->value);
    const Shape shape = feed->shape().value_or(Shape{kDynamic, kDynamic});
    fixedSizes_ &= !isShapeTensor(*feed->value) &&
                   std::ranges::count(shape | std::views::drop(1), kDynamic) == 0;
    fixedInputs_ &= fixedSizes_ && isStatic(shape);
  }
  followForward(model.graph());
}

void ValueInfo::addDeclared(const graph::Graph& graph) {
  for (const Value* value : graph.initializers()) constants_.insert(value);
  if (graph.owner() != nullptr) {
    for (const Value* value : graph.initializers()) {
      if (const auto tensor = value->view()) declared_[value] = {tensor->type(), tensor->shape()};
    }
    for (const auto list : {graph.inputs(), graph.outputs()}) {
      for (const graph::Declaration& one : list) {
        declared_[one.value] = {one.type(), one.shape(),
                                !one.proto.has_type() || one.proto.type().has_tensor_type()};
      }
    }
    for (const graph::Declaration& input : graph.inputs()) varying_.insert(input.value);
  }
  for (const Node* node : graph.nodes()) {
    for (const Node::Nested& inner : node->nested()) addDeclared(*inner.graph);
  }
}

void ValueInfo::followBack(const graph::Graph& graph) {
  const auto mark = [&](const Value* value) {
    constexpr int64_t kLongest = 64;
    const Shape* shape = value == nullptr ? nullptr : example_.find(*value);
    if (shape != nullptr && shape->size() <= 1 && elementCount(*shape) <= kLongest) {
      shapeTensors_.insert(value);
    }
  };
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes | std::views::reverse) {
    for (const Node::Nested& inner : node->nested()) followBack(*inner.graph);
    std::ranges::for_each(sizingInputs(*node), mark);
    const auto sizes = [&](const Value* value) { return shapeTensors_.contains(value); };
    if (!node->has(Trait::kReadsShape) && std::ranges::any_of(node->outputs(), sizes)) {
      std::ranges::for_each(node->inputs(), mark);
    }
  }
}

// TensorRT follows sizes back through simple ops, to tensors of any fixed shape. It refuses an
// engine that has such floats as an input.
void ValueInfo::markFloatsBehindSizes(const graph::Graph& graph) {
  ValueSet behind = shapeTensors_;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes | std::views::reverse) {
    const bool simple =
        node->has(Trait::kReduces) || node->has(Trait::kMovesData) || node->has(Trait::kBroadcasts);
    const auto isBehind = [&](const Value* value) { return behind.contains(value); };
    if (!simple || !std::ranges::any_of(node->outputs(), isBehind)) continue;
    for (const Value* input : node->inputs()) {
      if (input == nullptr || inferred_.find(*input) == nullptr) continue;
      behind.insert(input);
      if (isFloating(type(*input))) shapeTensors_.insert(input);
    }
  }
}

// What is in nested graphs and in ops of other domains is not looked into.
bool ValueInfo::sizesByData(const Node& node) const {
  if (node.has(Trait::kDataSized)) return true;
  const auto from = [](const ValueSet& set) {
    return [&set](const Value* value) { return set.contains(value); };
  };
  const std::vector<Value*> inputs = node.dependencies();
  const bool opaque = !node.nested().empty() || node.has(Trait::kSequenceOp);
  return std::ranges::any_of(inputs, from(dataSized_)) ||
         std::ranges::any_of(sizingInputs(node), from(fromData_)) ||
         (opaque && std::ranges::any_of(inputs, from(fromData_)));
}

void ValueInfo::followForward(const graph::Graph& graph) {
  for (const Node* node : graph.nodes()) {
    for (const Node::Nested& inner : node->nested()) followForward(*inner.graph);
    const std::vector<Value*> inputs = node->dependencies();
    const auto takes = [&](const ValueSet& set) {
      return std::ranges::any_of(inputs, [&](const Value* value) { return set.contains(value); });
    };
    const bool constant =
        !node->has(Trait::kRandom) &&
        std::ranges::all_of(inputs, [&](const Value* value) { return isConstant(*value); });
    const bool fromData = node->has(Trait::kRandom) || takes(dataSized_) ||
                          (takes(fromData_) && !node->has(Trait::kReadsShape));
    const bool varying = fromData || (takes(varying_) && !node->has(Trait::kReadsShape));
    const bool dataSized = !constant && sizesByData(*node);
    for (const Value* output : node->outputs()) {
      if (output == nullptr) continue;
      if (constant) constants_.insert(output);
      if (fromData) fromData_.insert(output);
      if (varying) varying_.insert(output);
      const graph::ShapeTable::Entry& entry = example_.at(*output);
      if (dataSized && (entry.measured || example_.find(*output) == nullptr)) {
        dataSized_.insert(output);
      }
    }
  }
}

ElementType ValueInfo::type(const Value& value) const {
  if (const ElementType known = example_.at(value).type; known != ElementType::kUnknown) {
    return known;
  }
  const auto found = declared_.find(&value);
  return found == declared_.end() ? ElementType::kUnknown : found->second.type;
}

bool ValueInfo::isTensor(const Value& value) const {
  const auto found = declared_.find(&value);
  return inferred_.at(value).isTensor && (found == declared_.end() || found->second.isTensor) &&
         (value.producer() == nullptr || !value.producer()->has(Trait::kGivesSequence));
}

int64_t ValueInfo::rank(const Value& value) const {
  if (const auto& known = example_.at(value).shape) return std::ssize(*known);
  const std::optional<Shape> known = shape(value);
  return known ? std::ssize(*known) : -1;
}

std::optional<Shape> ValueInfo::shape(const Value& value) const {
  if (const auto& known = inferred_.at(value).shape) return known;
  const auto found = declared_.find(&value);
  return found == declared_.end() ? std::nullopt : found->second.shape;
}

int64_t ValueInfo::usualCount(const Value& value) const {
  const Shape* shape = example_.find(value);
  return shape == nullptr ? -1 : elementCount(*shape);
}

bool ValueInfo::isUnbounded(const Value& value) const {
  // A profile has no place for floats, such as the scales of a Resize.
  const bool unranged =
      fromData_.contains(&value) || (isFloating(type(value)) && !isConstant(value));
  return dataSized_.contains(&value) || (isShapeTensor(value) && unranged);
}

}  // namespace graft::compiler
