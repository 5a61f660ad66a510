#include "passes/batch/dynamic_batch.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "passes/batch/tracker.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Value;

batch::Rule ruleFor(const Node& node) {
  static const batch::Rules kRules = [] {
    batch::Rules rules;
    batch::addArithmeticRules(rules);
    batch::addLayoutRules(rules);
    return rules;
  }();
  if (node.isStandard() || node.domain() == "com.microsoft") {
    if (const auto found = kRules.find(node.op()); found != kRules.end()) return found->second;
  }
  if (!node.nested().empty() ||
      (node.isStandard() && onnx::OpSchemaRegistry::Schema(node.op()) != nullptr)) {
    batch::refuse(node, "is an op through which Graft cannot follow the batch axis");
  }
  return batch::followFirstAxis;  // a plugin; verification shows whether that is right
}

// A symbolic batch may stand over constant Reshapes, or over maths that couples the images. The
// model is left alone only if it runs at another size and each output grows on exactly one axis.
std::optional<BatchAxes> axesIfDynamic(const graph::Model& model, const Inputs& inputs,
                                       const graph::ShapeTable& atOne,
                                       const runtime::SessionOptions& options) {
  graph::ShapeTable atThree;
  try {
    atThree = measureShapes(model, inputs, 3, options);
  } catch (const Error&) {
    return std::nullopt;
  }
  BatchAxes axes;
  const auto compare = [&](const Value& value) {
    const Shape* one = atOne.find(value);
    const Shape* three = atThree.find(value);
    if (one == nullptr || three == nullptr || one->size() != three->size()) return;
    const auto [a, b] = std::ranges::mismatch(*one, *three);
    if (a != one->end() && *b == *a * 3 && std::equal(a + 1, one->end(), b + 1)) {
      axes[value.name()] = {static_cast<size_t>(a - one->begin()), 1};
    }
  };
  for (const graph::Declaration* feed : model.graph().feeds()) compare(*feed->value);
  for (const Node* node : model.graph().nodes()) {
    if (node->is("DynamicQuantizeLinear")) return std::nullopt;
    // An NMS per image is an unrolled loop, which gives the images past its end empty rows.
    // Pictures without detections would not show that.
    if (node->is("NonMaxSuppression") && !axes.contains(node->input(0).name())) return std::nullopt;
    for (const Value* output : node->outputs()) {
      if (output != nullptr) compare(*output);
    }
    // Inference takes a constant target on trust, even if the elements do not fit it.
    if (node->is("Reshape") && axes.contains(node->input(0).name()) &&
        !axes.contains(node->output().name())) {
      return std::nullopt;
    }
  }
  const auto grows = [&](const graph::Declaration& output) {
    const auto found = axes.find(output.value->name());
    return found != axes.end() && atOne.of(*output.value)[found->second.axis] == 1;
  };
  if (!std::ranges::all_of(model.graph().outputs(), grows)) return std::nullopt;
  return axes;
}

// Declared shapes may be stale, so where the measured ones are fixed they are written anew.
void redeclare(graph::Rewriter& rewriter, const Inputs& inputs, const graph::ShapeTable& shapes,
               const BatchAxes& axes, bool sizesAreFixed) {
  rewriter.redeclare([&](const Value& value, onnx::TypeProto& type) {
    const auto at = axes.find(value.name());
    const Shape* shape = shapes.find(value);
    if (at == axes.end() || shape == nullptr || !type.has_tensor_type()) return;
    auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
    if (std::cmp_not_equal(dims.size(), shape->size())) {
      dims.Clear();
      while (std::cmp_less(dims.size(), shape->size())) dims.Add();
    }
    for (int i = 0; i < dims.size(); ++i) {
      if (std::cmp_equal(i, at->second.axis)) {
        if (dims[i].dim_param().empty()) dims[i].clear_value();
        if (dims[i].dim_param().empty() && (*shape)[i] == inputs.batch()) {
          dims[i].set_dim_param(graph::kBatchSymbol);
        }
      } else if (sizesAreFixed) {
        dims[i].set_dim_value((*shape)[i]);
      }
    }
  });
}

}  // namespace

BatchAxes makeBatchDynamic(graph::Model& model, const Survey& survey) {
  const Inputs& inputs = survey.inputs;
  if (std::ranges::none_of(inputs.all(), &Input::batched)) {
    throw badInput("the batch cannot be made dynamic: the model has no input with an axis");
  }
  graph::ShapeTable shapes = survey.shapes;
  graph::Rewriter rewriter(model, "graft/batch/");
  if (inputs.hasOpenBatch()) {
    if (auto axes = axesIfDynamic(model, inputs, shapes, survey.options)) {
      redeclare(rewriter, inputs, shapes, *axes, /*sizesAreFixed=*/false);
      return *std::move(axes);
    }
  }

  batch::Tracker tracker(rewriter, inputs, shapes);
  for (Node* node : model.graph().nodes()) {
    const auto hasBatch = [&](const Value* value) { return tracker.find(value).has_value(); };
    if (std::ranges::any_of(node->dependencies(), hasBatch)) ruleFor (*node)(*node, tracker);
  }
  rewriter.finish();
  redeclare(rewriter, inputs, shapes, tracker.axes(), !inputs.hasOpenSize());
  return tracker.axes();
}

}  // namespace graft::passes
