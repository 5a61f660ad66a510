#include "verify/batch_check.h"

#include "passes/engines.h"
#include "passes/opset.h"
#include "verify/compare.h"

namespace graft::verify {

BatchCheck checkBatch(const graph::Model& model, const passes::Samples& samples, int64_t size,
                      const runtime::SessionOptions& options) {
  graph::Model plain(model.toProto());
  passes::expandEngines(plain);
  passes::inlineFunctions(plain);
  const passes::Inputs& inputs = samples.inputs();
  const bool open = inputs.hasOpenBatch();
  passes::BatchDiagnosis diagnosis;
  if (open) {
    diagnosis =
        passes::diagnoseBatch(plain, passes::measurement(plain, inputs, {.ort = options.ort}));
  }
  if (diagnosis.fault) return {diagnosis.fault};

  const std::optional<std::string> suspect =
      diagnosis.suspect ? diagnosis.suspect : diagnosis.unfollowed;
  // Where the batch axis is followed through every node and meets no bound, the graph is the proof.
  const bool bounded = diagnosis.hasSmallBound ||
                       std::ranges::any_of(diagnosis.bounds, [&](const passes::BatchBound& bound) {
                         return bound.size < size;
                       });
  const auto isForeign = [](const graph::Node& node) {
    return !node.isStandard() && node.domain() != "ai.graft";
  };
  RunPlan plan;
  if (!open || suspect || bounded || plain.graph().findNode(isForeign) != nullptr) {
    plan.runs.push_back(largeBatch(samples, size == kDynamic ? 3 : size));
  }
  if (size == kDynamic) goBeyond(plan, samples, diagnosis.bounds, /*mended=*/false);
  if (plan.runs.empty()) return {};
  Policy policy = Policy::between(plain, plain, options.ort);
  policy.grouping = open ? Grouping::kAlone : Grouping::kAsCopies;
  policy.axes = diagnosis.axes;
  Side side{"the model", plain, inputs};
  const Verdict verdict = compare(side, side, plan, policy);
  if (const auto& at = verdict.mismatch) {
    if (!at->fault.empty()) return {at->sentence() + (at->found.empty() ? "" : ": " + at->found)};
    if (diagnosis.suspect) {
      return {*diagnosis.suspect + ", so an image's result depends on the others"};
    }
    return {fmt::format("{}, {} gives other results than for each image alone", at->where,
                        at->node.empty() ? "it" : at->node)};
  }
  if (!verdict.ran()) return {.doubt = "it does not run on generated inputs"};
  const bool shown = std::ranges::all_of(verdict.report.outputs, [](const OutputVerdict& one) {
    return one.verdict == Agreement::kAgrees;
  });
  return {.doubt = shown ? std::nullopt : suspect};
}

}  // namespace graft::verify
