#include "verify/conversion.h"

#include <algorithm>

#include "detect/plugins/plugin.h"
#include "passes/engines.h"

namespace graft::verify {
namespace {

// A text detector's range goes to 4000x4000, where one feature map can have gigabytes.
bool isTooLarge(const graph::Model& model, const compiler::Trial& trial) {
  constexpr double kMaxBytes = 0x1p30;
  const graph::ShapeTable shapes = graph::inferShapes(model, trial.shapes);
  return std::ranges::any_of(model.graph().nodes(), [&](const graph::Node* node) {
    return std::ranges::any_of(node->outputs(), [&](const graph::Value* value) {
      const Shape* shape = value == nullptr ? nullptr : shapes.find(*value);
      return shape != nullptr &&
             static_cast<double>(elementCount(*shape)) * sizeof(float) > kMaxBytes;
    });
  });
}

int64_t batchOf(const passes::Inputs& inputs, const compiler::Trial& trial) {
  const auto input = std::ranges::find_if(inputs.all(), &passes::Input::batched);
  return input == inputs.all().end() ? 1
                                     : trial.shapes.at(input->name).at(input->batchAxis.value());
}

Side originalSide(const Original& original) {
  return {"the original", original.model, original.samples.inputs(), original.head, original.nms};
}

// An NMS that is added to a batch which is open already must not drop the images past a bound.
std::vector<passes::BatchBound> boundsOf(const Original& original, load::LoadedModel& edited) {
  if (original.batch) return original.batch->bounds;
  if (!original.rows) return {};
  graph::Model copy(original.model.toProto());
  return passes::diagnoseBatch(copy,
                               passes::measurement(copy, original.samples.inputs(), edited.session))
      .bounds;
}

Verification checkAlone(Side& candidate, const RunPlan& plan, const Policy& policy,
                        const Error& why) {
  requireAgreement(compare(candidate, candidate, plan, policy), candidate, candidate);
  return {
      .unchecked = {"the whole model, only each replaced node alone: the original does not load. " +
                    why.found()}};
}

}  // namespace

Original::Original(load::LoadedModel& loaded, passes::Samples inputs,
                   std::optional<detect::Head> outputs)
    : model(loaded.model.toProto()),
      samples(std::move(inputs)),
      head(std::move(outputs)),
      nms(loaded.nmsRules()) {
  const Names returned = graph::namesOf(model.graph().outputs());
  const auto isReturned = [&](const std::string& name) {
    return std::ranges::count(returned, name) > 0;
  };
  if (head && head->isFinal() && !std::ranges::all_of(head->sources, isReturned)) head.reset();
}

Verification checkEdits(const Original& original, load::LoadedModel& edited, Demand demand) {
  const passes::Inputs& before = original.samples.inputs();
  const passes::Inputs after = edited.inputs();
  Policy policy =
      Policy::between(original.model, edited.model, edited.session.ort, original.tolerance);
  Side reference = originalSide(original);
  const bool once = demand == Demand::kUnchanged;
  Side candidate{once ? "the model" : "the converted model", edited.model, after, original.rows,
                 edited.nmsRules()};
  if (!original.rows) candidate.head = original.head;
  if (const auto& batch = original.batch) {
    policy.grouping = batch->loopedNodes > 0 ? Grouping::kAsCopies : Grouping::kAlone;
    policy.axes = batch->axes;
    // Its rows now come with their counts.
    if (!batch->counts.empty() && reference.givesDetections()) {
      candidate.head = edited.outputHeadIfAny();
    }
  }
  const bool open = after.hasOpenBatch();
  RunPlan plan = planRuns(original.samples, {.batch = open ? before.batch() : after.batch(),
                                             .anyBatch = open,
                                             .noNewSamples = policy.lowPrecision});
  if (open && before.hasOpenBatch()) {
    const std::vector<passes::BatchBound> bounds = boundsOf(original, edited);
    const bool mended =
        original.batch && std::ranges::none_of(bounds, [](const passes::BatchBound& bound) {
          return bound.kind == passes::BatchBound::Kind::kPossible;
        });
    goBeyond(plan, original.samples, bounds, mended);
  }
  const Verdict verdict = compare(once ? candidate : reference, candidate, plan, policy);
  if (demand == Demand::kNothing && !verdict.ran() && !verdict.mismatch) return {};
  if (once && verdict.blocked && original.samples.givenCount() == 0) {
    return {.unchecked = {"the graph, which is unchanged but does not load: " +
                          verdict.obstacle.value().found()}};
  }
  // Only the replacement may have a kernel for its types.
  if (demand == Demand::kLoading && verdict.blocked && original.samples.givenCount() == 0) {
    return checkAlone(candidate, plan, policy, verdict.obstacle.value());
  }
  Verification report = requireAgreement(verdict, reference, candidate);
  if (verdict.obstacle && (original.rows || (demand == Demand::kOneRun && !verdict.ran()))) {
    throw Error(*verdict.obstacle);
  }
  if (!verdict.ran()) {
    report.unchecked = {fmt::format("{}. Give inputs with --sample: on generated ones, {}",
                                    once ? "a run of the graph, which is unchanged"
                                         : "the whole model, only each replaced node alone",
                                    verdict.obstacle.value().found())};
  }
  if (original.rows && !detect::findPlugins(edited.model).empty()) {
    report.unchecked.emplace_back("TensorRT's own plugin; Graft's CPU version of it ran instead");
  }
  return report;
}

Verification checkCompiled(const Original& original, const graph::Model& compiled,
                           std::span<const compiler::Trial> trials, Coverage coverage,
                           const std::filesystem::path& ort) {
  const passes::Inputs& inputs = original.samples.inputs();
  // No guard has seen the trials, so on those the engines keep to the original's precision.
  const graph::Model& precision = coverage == Coverage::kTrials ? original.model : compiled;
  const Policy policy = Policy::between(original.model, precision, ort, original.tolerance);
  // A TensorRT engine takes only the shapes, and the contents of shape tensors, of its profile.
  const bool tensorRt = passes::needsTensorRt(compiled);
  const bool bounded = tensorRt && (inputs.hasOpenBatch() || inputs.hasOpenSize() ||
                                    passes::takesShapeTensors(compiled));
  RunPlan plan;
  const bool trialsSuffice =
      bounded && coverage == Coverage::kBoth && !original.samples.hasPictures();
  if (coverage != Coverage::kTrials && !trialsSuffice) {
    plan =
        planRuns(original.samples, {.batch = bounded ? batchOf(inputs, trials[0]) : inputs.batch(),
                                    .anyBatch = !bounded && inputs.hasOpenBatch(),
                                    .otherSize = !bounded,
                                    .noNewSamples = policy.lowPrecision});
  }
  for (const compiler::Trial& trial : trials) {
    if (coverage == Coverage::kSamples ||
        (coverage == Coverage::kBoth && !bounded && !trial.isAsked)) {
      continue;
    }
    if (isTooLarge(original.model, trial)) {
      plan.unchecked.push_back(trial.name + ", where a tensor has over 1 GiB");
    } else {
      plan.runs.push_back(wholeRun("at " + trial.name, batchOf(inputs, trial), trial.feeds));
    }
  }
  if (original.head) plan = bySamples(std::move(plan), inputs);  // detections go by image
  Side reference = originalSide(original);
  Side candidate{"the compiled model", compiled, inputs, original.head, original.nms};
  Verification report =
      requireAgreement(compare(reference, candidate, plan, policy), reference, candidate);
  if (tensorRt) {
    report.unchecked.emplace_back(
        "TensorRT itself; the engines ran with ONNX Runtime's CPU provider");
  }
  return report;
}

}  // namespace graft::verify
