#include "passes/batch/already_dynamic.h"

#include <algorithm>

#include "passes/batch/bounds.h"
#include "support/error.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

std::optional<std::string> faultOf(const Node& node, const BatchAxes& axes) {
  if (node.has(graph::Trait::kDynamicRange)) {
    return node.describe() + " takes one range over the whole batch, so an image's result " +
           "depends on the others";
  }
  // Images past the end of an unrolled loop get empty rows, as do pictures without detections.
  if (node.is("NonMaxSuppression") && !axes.contains(node.input(0).name())) {
    return node.describe() + " serves one image only";
  }
  // Inference takes a constant target on trust, even if the elements do not fit it.
  if (node.is("Reshape") && axes.contains(node.input(0).name()) && node.ints("shape", 1) &&
      !axes.contains(node.output().name())) {
    return node.describe() + " has a fixed batch size in its target";
  }
  return std::nullopt;
}

}  // namespace

BatchDiagnosis tryAnotherSize(const graph::Model& model, const MeasuredShapes& measurement) {
  const graph::ShapeTable& atOne = measurement.shapes;
  graph::ShapeTable atThree;
  try {
    atThree = measureShapes(model, measurement.inputs, 3, measurement.options, /*alwaysRun=*/true);
  } catch (const Error& error) {
    return {.fault = "it does not run on a batch of 3: " + error.found()};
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
    for (const Value* output : node->outputs()) {
      if (output != nullptr) compare(*output);
    }
    if (auto fault = faultOf(*node, axes)) return {.fault = std::move(fault)};
  }
  BatchDiagnosis diagnosis;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const Value& value = *output.value;
    const auto found = axes.find(value.name());
    if (found != axes.end() && atOne.of(value)[found->second.axis] == 1) continue;
    const Shape* shape = atThree.find(value);
    diagnosis.fault = fmt::format("on a batch of 3, the output '{}' {} has no axis for the batch",
                                  value.name(), shape == nullptr ? "" : describe(*shape));
    break;
  }
  diagnosis.bounds = findBounds(model, measurement, axes);
  diagnosis.hasSmallBound =
      std::erase_if(diagnosis.bounds, [](const BatchBound& bound) { return bound.size < 3; }) > 0;
  const auto cut = std::ranges::find(diagnosis.bounds, BatchBound::Kind::kCut, &BatchBound::kind);
  if (!diagnosis.fault && cut != diagnosis.bounds.end()) {
    diagnosis.fault = fmt::format("{} keeps only {} entries of the batch", cut->node, cut->size);
  }
  diagnosis.axes = std::move(axes);
  return diagnosis;
}

}  // namespace graft::passes::batch
