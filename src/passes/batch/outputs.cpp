#include "passes/batch/outputs.h"

#include <algorithm>

#include "graph/shapes.h"
#include "passes/batch/placement.h"

namespace graft::passes::batch {

using graph::Node;
using graph::Value;

void straightenOutputs(Tracker& tracker) {
  for (const graph::Declaration& output : tracker.rewriter().model().graph().outputs()) {
    Value& value = *output.value;
    const auto at = tracker.find(&value);
    if (!at || at->list != 0 || *at == BatchAxis{}) continue;
    const Shape& shape = tracker.shape(value);
    if (!canMove(tracker, shape) || (tracker.isPlain(value, *at) && shape[0] != 1)) continue;
    Value* straight = relocate(tracker, value, {});
    tracker.mark(value, {});
    tracker.rewriter().replaceOutput(value, *straight);
  }
}

bool hasCountOutput(const graph::Model& model, const Value& rows) {
  return std::ranges::any_of(model.graph().outputs(), [&](const graph::Declaration& output) {
    const Node* node = output.value->producer();
    while (node != nullptr && node->isAnyOf({"Cast", "Gather", "Identity", "Reshape", "Slice",
                                             "Squeeze", "Unsqueeze"})) {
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

void declareBatch(graph::Rewriter& rewriter, const Survey& survey, const BatchAxes& axes,
                  int64_t size, bool sizesAreFixed) {
  const Inputs& inputs = survey.inputs;
  const bool openSize = inputs.hasOpenSize();
  rewriter.redeclare([&](const Value& value, onnx::TypeProto& type) {
    const auto found = axes.find(value.name());
    if (found == axes.end() || !type.has_tensor_type()) return;
    const BatchAxis at = found->second;
    const Shape* measured = survey.shapes.find(value);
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
