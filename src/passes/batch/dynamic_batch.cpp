#include "passes/batch/dynamic_batch.h"

#include <algorithm>

#include "passes/batch/already_dynamic.h"
#include "passes/batch/one_image.h"
#include "passes/batch/outputs.h"
#include "passes/batch/per_image_loop.h"
#include "passes/discovery/batch_axes.h"
#include "passes/opset.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Value;

// Nothing if the output is no list of rows, or has its counts.
std::optional<BatchAxis> uncountedList(batch::Tracker& tracker, const Value& output) {
  const auto at = tracker.find(&output);
  if (!at || at->list == 0 || batch::hasCountOutput(tracker.rewriter().model(), output)) {
    return std::nullopt;
  }
  return at;
}

// A list may have one row for each image on the inputs that were tried, and so pass for a batch.
bool givesUncountedRows(batch::Tracker& tracker, const batch::Analysis& analysis) {
  const graph::Model& model = tracker.rewriter().model();
  return analysis.stuck.empty() &&
         std::ranges::any_of(model.graph().outputs(), [&](const graph::Declaration& output) {
           return uncountedList(tracker, *output.value).has_value();
         });
}

// Applies the analysis, and gives each list of rows its counts.
BatchResult rewrite(batch::Tracker& tracker, const batch::Analysis& analysis,
                    const batch::Region& region) {
  const graph::Model& model = tracker.rewriter().model();
  BatchResult result{.loopedNodes = region.size(), .loopReason = analysis.stuckReason};
  std::vector<std::pair<std::string, Value*>> uncounted;  // null where the Loop will count
  for (const graph::Declaration& output : model.graph().outputs()) {
    const std::optional<BatchAxis> at = uncountedList(tracker, *output.value);
    if (!at) continue;
    const bool looped = region.contains(output.value->producer());
    uncounted.emplace_back(output.value->name(), looped ? nullptr : tracker.list(at->list).counts);
  }
  for (const auto& [rows, counts] : uncounted) {
    if (counts != nullptr) result.counts[batch::addCountOutput(tracker, rows, *counts)] = rows;
  }
  const std::map<std::string, Value*> looped = batch::runPerImage(region, tracker);
  for (const auto& [rows, counts] : uncounted) {
    if (looped.contains(rows)) {
      result.counts[batch::addCountOutput(tracker, rows, *looped.at(rows))] = rows;
    }
  }
  batch::straightenOutputs(tracker);
  tracker.sweep();
  if (tracker.inputs().hasOpenBatch() && !wasFreed(model)) {  // its edits left no trace for that
    Value& output = *model.graph().outputs()[0].value;
    tracker.rewriter().replaceOutput(output, *tracker.build().op("Identity", {&output}));
    tracker.sweep();
  }
  result.axes = tracker.axes();
  return result;
}

// In a time-first model the first axis seems to mix its entries, and the second does not.
void requireOneReading(graph::Model& model, const MeasuredShapes& measurement) {
  const Inputs& inputs = measurement.inputs;
  if (inputs.knowsBatchAxis() || !inputs.hasOpenBatch()) return;
  const Input& data = *std::ranges::find_if(inputs.all(), &Input::batched);
  if (data.declared.size() < 2 || data.declared[1] > 1 || data.declared[1] == 0) return;
  try {
    const Inputs other(model, {.batchAxes = {{data.name, 1}}});
    const MeasuredShapes otherMeasurement = passes::measurement(model, other, measurement.options);
    graph::Rewriter rewriter(model, kBatchPrefix);
    batch::Tracker tracker(rewriter, otherMeasurement);
    const batch::Analysis analysis = batch::analyse(tracker);
    tracker.sweep();
    if (analysis.mixing || !analysis.stuck.empty()) return;
  } catch (const Error&) {
    return;
  }
  throw twoReadings(data.name, data.declared, 0, 1);
}

// Whether an export that declares an open batch needs no edit.
bool takesAnyBatch(const graph::Model& model, const Inputs& inputs, const BatchDiagnosis& asItIs) {
  const auto isMoved = [&](const std::string& output) {
    const std::optional<size_t> asked = inputs.outputAxis(output);
    return asked && asItIs.axes.contains(output) && asItIs.axes.at(output).axis != *asked;
  };
  const auto isInMainGraph = [](const BatchBound& bound) {
    return bound.kind != BatchBound::Kind::kPossible;
  };
  return !asItIs.fault && std::ranges::none_of(asItIs.bounds, isInMainGraph) &&
         std::ranges::none_of(graph::namesOf(model.graph().outputs()), isMoved);
}

// Nothing if the model had to be prepared first: with a newer opset, or as one of batch 1.
std::optional<BatchResult> attempt(graph::Model& model, const MeasuredShapes& measurement,
                                   int64_t size, Warnings& warnings) {
  const Inputs& inputs = measurement.inputs;
  const BatchDiagnosis asItIs = inputs.hasOpenBatch() ? batch::tryAnotherSize(model, measurement)
                                                      : BatchDiagnosis{.fault = ""};
  graph::Rewriter rewriter(model, kBatchPrefix);
  batch::Tracker tracker(rewriter, measurement);
  const batch::Analysis analysis = batch::analyse(tracker);
  if (takesAnyBatch(model, inputs, asItIs) && !analysis.mixing &&
      !givesUncountedRows(tracker, analysis)) {
    tracker.sweep();
    batch::declareBatch(rewriter, measurement, asItIs.axes, size, /*sizesAreFixed=*/false);
    return BatchResult{.axes = asItIs.axes, .bounds = asItIs.bounds};
  }
  if (analysis.mixing && inputs.hasOpenBatch()) {
    graph::Model copy(model.toProto());
    requireOneReading(copy, measurement);
  }
  if (!analysis.stuck.empty() && inputs.batch() > 1) {
    tracker.sweep();
    const size_t repeated = batch::cutToOneImage(model, measurement);
    if (repeated == 0) {
      throw badInput("the batch cannot be made dynamic: {}", analysis.stuckReason)
          .hint(fmt::format("the {} images of this export cannot be told apart; export the model "
                            "with a batch of 1, or if the batch is on another axis, name it with "
                            "--batch-axis",
                            inputs.batch()));
    }
    warnings.push_back(
        fmt::format("{} nodes do their work {} times for each image, because {}; an export with a "
                    "batch of 1 would be faster",
                    repeated, inputs.batch(), analysis.stuckReason));
    return std::nullopt;
  }
  const batch::Region region = batch::regionOf(analysis, tracker);
  tracker.needOpset(batch::opsetFor(region, tracker));
  if (tracker.neededOpset() > model.opset()) {
    tracker.sweep();
    changeOpset(model, tracker.neededOpset());
    return std::nullopt;
  }
  BatchResult result = rewrite(tracker, analysis, region);
  batch::declareBatch(rewriter, measurement, result.axes, size, !inputs.hasOpenSize());
  result.bounds = asItIs.bounds;
  return result;
}

}  // namespace

BatchResult makeBatchDynamic(graph::Model& model, const MeasuredShapes& measurement, int64_t size,
                             Warnings& warnings) {
  const Inputs& inputs = measurement.inputs;
  if (std::ranges::none_of(inputs.all(), &Input::batched)) {
    throw badInput("the batch cannot be made dynamic: the model has no input with an axis");
  }
  inputs.requireClearBatch();
  const auto again = [&] {
    return makeBatchDynamic(model,
                            passes::measurement(model, inputs.after(model), measurement.options),
                            size, warnings);
  };
  if (inputs.batch() > 1 && wasFreed(model)) {  // only its declarations hold the size
    BatchAxes axes;
    for (const Input& input : inputs.all()) {
      if (input.batchAxis) axes[input.name] = {*input.batchAxis};
    }
    graph::Rewriter rewriter(model, kBatchPrefix);
    batch::declareBatch(rewriter, measurement, axes, kDynamic, /*sizesAreFixed=*/false);
    rewriter.clearValueInfo();
    return again();
  }
  // Once such an export takes any size, its images can be parted as those of a batch of 1 are.
  const bool twice =
      inputs.batch() > 1 && model.graph().findNode(graph::Trait::kDynamicRange) != nullptr;
  std::optional<BatchResult> result =
      attempt(model, measurement, twice ? kDynamic : size, warnings);
  if (result && !twice) return *std::move(result);
  return again();
}

bool wasFreed(const graph::Model& model) {
  const auto isOurs = [](const auto* named) { return named->name().starts_with(kBatchPrefix); };
  return std::ranges::any_of(model.graph().nodes(), isOurs) ||
         std::ranges::any_of(model.graph().initializers(), isOurs);
}

BatchDiagnosis diagnoseBatch(graph::Model& model, const MeasuredShapes& measurement) {
  BatchDiagnosis diagnosis;
  if (std::ranges::none_of(measurement.inputs.all(), &Input::batched)) return diagnosis;
  if (measurement.inputs.hasOpenBatch()) diagnosis = batch::tryAnotherSize(model, measurement);
  graph::Rewriter rewriter(model, kBatchPrefix);
  batch::Tracker tracker(rewriter, measurement);
  const batch::Analysis analysis = batch::analyse(tracker);
  diagnosis.suspect = analysis.mixing;
  if (!analysis.stuck.empty() && !analysis.stuck[0]->name().starts_with("graft/")) {
    diagnosis.unfollowed = analysis.stuckReason;
  }
  diagnosis.axes = tracker.axes();
  tracker.sweep();
  return diagnosis;
}

}  // namespace graft::passes
