#include "passes/batch/outputs.h"

#include <algorithm>

#include "graph/shapes.h"
#include "passes/batch/placement.h"

namespace graft::passes::batch {

namespace {

using graph::Node;
using graph::Value;

bool comesFromRecurrentState(const Value& value) {
  const Value* source = &value;
  while (source->producer() != nullptr &&
         (source->producer()->has(graph::Trait::kUnary) || source->producer()->is("Concat"))) {
    source = &source->producer()->input(0);
  }
  return source->producer() != nullptr && source->producer()->has(graph::Trait::kRecurrent);
}

// Whether the graph has had the batch on an axis of its own, behind one of this length.
bool hasBeenTimeFirst(Tracker& tracker, int64_t length) {
  return std::ranges::any_of(tracker.axes(), [&](const auto& entry) {
    const Value* value = tracker.rewriter().model().graph().find(entry.first);
    const std::optional<Shape>& shape =
        value == nullptr ? std::nullopt : tracker.info(*value).shape;
    return shape && entry.second.axis == 1 && tracker.isPlain(*value, entry.second) &&
           (*shape)[0] == length;
  });
}

BatchAxis placeInOutput(Tracker& tracker, const Value& value, BatchAxis at) {
  const Shape& shape = tracker.shape(value);
  if (const auto asked = tracker.inputs().outputAxis(value.name())) {
    if (*asked < std::max<size_t>(shape.size(), 1)) return {*asked};
    throw badInput("--batch-axis names axis {} of '{}', which has no such axis", *asked,
                   value.name());
  }
  if (!canMove(tracker, shape)) return at;
  if (const auto axis = axisOfState(tracker, value)) return {*axis};
  if (tracker.isPlain(value, at)) {
    return shape[0] != 1 || comesFromRecurrentState(value) ? at : BatchAxis{};
  }
  const bool mayBeTimeFirst = shape.size() >= 3 && shape[0] > 1 && shape[1] == 1;
  return {mayBeTimeFirst && hasBeenTimeFirst(tracker, shape[0]) ? size_t{1} : size_t{0}};
}

}  // namespace

std::optional<size_t> axisOfState(Tracker& tracker, const Value& value) {
  const std::optional<Shape>& shape = tracker.info(value).shape;
  const auto takesIt = [&](const Input& input) {
    return input.batchAxis.value_or(0) > 0 && input.shape == shape;
  };
  const std::vector<Input>& inputs = tracker.inputs().all();
  const auto state = std::ranges::find_if(inputs, takesIt);
  if (state == inputs.end()) return std::nullopt;
  // Among more outputs of that shape, one that has the batch in front is a result.
  const auto alike = std::ranges::count_if(
      tracker.rewriter().model().graph().outputs(),
      [&](const graph::Declaration& output) { return tracker.info(*output.value).shape == shape; });
  const bool inFront = tracker.find(&value) == BatchAxis{} && tracker.isPlain(value, {});
  return inFront && alike > std::ranges::count_if(inputs, takesIt) ? std::nullopt
                                                                   : state->batchAxis;
}

void straightenOutputs(Tracker& tracker) {
  for (const graph::Declaration& output : tracker.rewriter().model().graph().outputs()) {
    Value& value = *output.value;
    const auto at = tracker.find(&value);
    if (!at || at->list != 0 || !tracker.info(value).shape) continue;
    const BatchAxis place = placeInOutput(tracker, value, *at);
    if (place == *at) continue;
    if (!canMove(tracker, tracker.shape(value))) {
      throw badInput("the batch of '{}' cannot be moved to axis {}", value.name(), place.axis)
          .hint("that takes an export with a batch of 1 and fixed sizes");
    }
    Value* straight = relocate(tracker, value, place);
    tracker.mark(value, place);
    tracker.rewriter().replaceOutput(value, *straight);
  }
}

bool hasCountOutput(const graph::Model& model, const Value& rows) {
  return std::ranges::any_of(model.graph().outputs(), [&](const graph::Declaration& output) {
    const Node* node = output.value->producer();
    while (node != nullptr && (node->has(graph::Trait::kView | graph::Trait::kCuts) ||
                               node->isAnyOf({"Cast", "Gather"}))) {
      node = node->input(0).producer();
    }
    return node != nullptr && node->is("Shape") && &node->input(0) == &rows &&
           output.shape().value_or(Shape{}).size() <= 1;
  });
}

std::string addCountOutput(Tracker& tracker, const std::string& rows, Value& counts) {
  std::string name = rows + "_count";
  while (tracker.rewriter().model().graph().find(name) != nullptr) name += "_";
  Value* own = tracker.build().cast(&counts, ElementType::kInt32);
  tracker.rewriter().addOutput(*own, name, graph::tensorType(ElementType::kInt32, {kDynamic}));
  tracker.mark(*own, {});
  return name;
}

void declareBatch(graph::Rewriter& rewriter, const MeasuredShapes& measurement,
                  const BatchAxes& axes, int64_t size, bool sizesAreFixed) {
  const Inputs& inputs = measurement.inputs;
  const bool openSize = inputs.hasOpenSize();
  rewriter.redeclare([&](const Value& value, onnx::TypeProto& type) {
    const auto found = axes.find(value.name());
    if (found == axes.end() || !type.has_tensor_type()) return;
    const BatchAxis at = found->second;
    const Shape* measured = measurement.shapes.find(value);
    const Shape shape =
        measured == nullptr || measured->empty() ? Shape{inputs.batch()} : *measured;
    auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
    if (std::cmp_not_equal(dims.size(), shape.size())) {
      dims.Clear();
      while (std::cmp_less(dims.size(), shape.size())) dims.Add();
    }
    for (int i = 0; i < dims.size(); ++i) {
      const bool plain = shape[i] == inputs.batch();
      if (std::cmp_not_equal(i, at.axis)) {
        if (sizesAreFixed) dims[i].set_dim_value(shape[i]);
      } else if (at.list != 0) {
        dims[i].Clear();
        if (value.isOutput()) dims[i].set_dim_param(value.name() + kRowsSuffix);
      } else if (size != kDynamic && (plain || !openSize)) {
        dims[i].set_dim_value(shape[i] / inputs.batch() * size);
      } else if (dims[i].dim_param().empty() || size != kDynamic) {
        dims[i].clear_value();
        if (plain) dims[i].set_dim_param(graph::kBatchSymbol);
      }
    }
  });
}

}  // namespace graft::passes::batch
