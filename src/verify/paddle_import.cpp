#include "verify/paddle_import.h"

#include "passes/discovery/trial_runs.h"
#include "passes/shape_ranges.h"
#include "verify/compare.h"
#include "verify/decision_points.h"

namespace graft::verify {
namespace {

// Small, since the time goes with the area: the least size of the stored range.
passes::Inputs smallInputs(const load::LoadedModel& imported) {
  constexpr int64_t kSide = 64;
  passes::InputEvidence evidence = imported.evidence;
  evidence.suggestedSize = {kSide, kSide};
  const passes::Inputs declared(imported.model, evidence);
  const passes::ShapeRanges ranges = passes::readShapeRanges(imported.model);
  if (const passes::Input* input = declared.image();
      input != nullptr && ranges.contains(input->name)) {
    const Shape& shape = ranges.at(input->name).shapes[0];
    const size_t first = image::heightAxis(input->shape);
    evidence.suggestedSize = {std::max<int64_t>(shape.at(first), 1),
                              std::max<int64_t>(shape.at(first + 1), 1)};
  }
  return passes::discoverInputs(imported.model, evidence, imported.session);
}

// One sample, and then the user's, or two at another size.
RunPlan importRuns(const passes::Samples& samples) {
  const passes::Inputs& inputs = samples.inputs();
  RunPlan plan = planRuns(samples, {.batch = inputs.batch(),
                                    .anyBatch = inputs.hasOpenBatch(),
                                    .otherSize = samples.givenCount() == 0});
  const auto single = std::ranges::find(plan.runs, inputs.batch(), &Run::batch);
  std::rotate(plan.runs.begin(), single, single + 1);
  if (samples.givenCount() == 0) plan.runs = {plan.runs.front(), plan.runs.back()};
  return plan;
}

Verdict checkFold(const graph::Model& unfolded, Side& folded, const Run& run, Policy policy) {
  // A wrong fold is far off, while a deep network can amplify rounding a thousand times.
  constexpr double kFoldTolerance = 0.01;
  const DecisionPoints choices(unfolded);
  const auto isLateConvolution = [&](const graph::Node* node) {
    return node->holds(graph::Trait::kConvolution) &&
           choices.followsSelection(node->output().name());
  };
  policy.tolerance = kFoldTolerance;
  policy.stopsAtChoices = std::ranges::none_of(unfolded.graph().nodes(), isLateConvolution);
  // ORT's optimisations would fold the same, and take most of the time.
  Side reference{
      .title = folded.title, .model = unfolded, .inputs = folded.inputs, .optimises = false};
  return compare(reference, folded, {{run}}, policy);
}

}  // namespace

Verification checkImport(load::LoadedModel& imported, Warnings& warnings) {
  std::optional<graph::Model> unfolded = std::exchange(imported.origin.unfolded, std::nullopt);
  const passes::Samples samples(smallInputs(imported),
                                imported.settings.preprocess.value_or(image::Preprocess{}),
                                imported.evidence.samples);
  RunPlan plan = importRuns(samples);
  const Policy policy{.ort = imported.session.ort, .search = Policy::Search::kOptimised};
  Side side{"the converted model", imported.model, samples.inputs()};
  Verification fold;
  if (unfolded) {
    const Verdict verdict = checkFold(*unfolded, side, plan.runs[0], policy);
    if (verdict.mismatch) {
      warnings.push_back(fmt::format(
          "nothing is folded into the convolutions, since that changes '{}'", verdict.worst));
      side.loaded.clear();
      imported.model = std::move(*unfolded);
      imported.changed();
    } else if (verdict.ran()) {
      fold = verdict.report;
      if (plan.runs.size() > 1 && samples.givenCount() == 0) plan.runs.erase(plan.runs.begin());
    }
  }
  const Verdict runs = compare(side, side, plan, policy);
  if (runs.blocked) {
    const Error& why = runs.obstacle.value();
    throw checkFailed("{}", why.message()).found(why.found());
  }
  Verification report{.unchecked = {"agreement with Paddle, which Graft does not run"}};
  append(report, runs.report);
  report.done |= fold.done;
  report.largestDifference = fold.largestDifference;
  std::set<int64_t> sizes(report.batchSizes.begin(), report.batchSizes.end());
  sizes.insert(fold.batchSizes.begin(), fold.batchSizes.end());
  report.batchSizes.assign(sizes.begin(), sizes.end());
  return report;
}

}  // namespace graft::verify
