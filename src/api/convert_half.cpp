#include <algorithm>
#include <cmath>

#include "api/conversion.h"
#include "api/guard.h"
#include "passes/half/half.h"
#include "verify/half_check.h"

namespace graft::api {
namespace {

using passes::HalfPlan;
using passes::Precision;
using Result = verify::HalfCheck::Result;

class Guard {
 public:
  Guard(Conversion& conversion, std::vector<runtime::Tensors> batches, double tolerance)
      : model_(conversion.model),
        types_(conversion.survey().shapes),
        check_(conversion.model, conversion.survey(), std::move(batches), tolerance) {}

  const verify::HalfCheck& check() const { return check_; }

  // Gives up first what `careful` does not have, and then the stretches of nodes with the largest
  // errors, as few as will do.
  Result meetTolerance(HalfPlan& plan, const HalfPlan& careful, passes::HalfOptions options) const {
    Result result = errorOf(plan, options);
    if (!result.found.empty() && careful != plan) result = errorOf(plan = careful, options);
    if (result.found.empty()) return result;
    std::vector<size_t> places;
    for (size_t i = 0; i < plan.size(); ++i) {
      if (plan[i] == Precision::kHalf) places.push_back(i);
    }
    const auto with = [](HalfPlan all, Places part, Precision precision) {
      for (const size_t place : part) all[place] = precision;
      return all;
    };
    const HalfPlan none(plan.size(), Precision::kSensitive);
    const double allWeights = 1 + weightsOf(places);
    const std::optional<Kept> kept = keepSensitive(
        {.places = places,
         .stretches = 12,
         .tolerance = check_.tolerance(),
         .errorOf =
             [&](Places part) {
               return errorOf(with(none, part, Precision::kHalf), {}, 1).relative;
             },
         // Its share of the nodes and of the weights.
         .costOf =
             [&](Places part) {
               return static_cast<double>(part.size()) / static_cast<double>(places.size()) +
                      4 * weightsOf(part) / allWeights;
             },
         .measureWithout =
             [&](Places part) {
               return errorOf(with(plan, part, Precision::kSensitive), options);
             }});
    if (!kept) return result;
    plan = with(plan, kept->places, Precision::kSensitive);
    return kept->result;
  }

 private:
  Result errorOf(const HalfPlan& plan, passes::HalfOptions options,
                 size_t samples = SIZE_MAX) const {
    graph::Model version(model_.toProto());
    options.simulate = true;
    passes::applyHalf(version, types_, plan, options);
    return check_.measure(std::move(version), /*optimise=*/false, samples);
  }

  double weightsOf(std::span<const size_t> places) const {
    const std::vector<graph::Node*> nodes = model_.graph().nodes();
    double count = 0;
    for (const size_t place : places) {
      for (const graph::Value* input : nodes[place]->dependencies()) {
        if (input->isConstant()) count += static_cast<double>(elementCount(types_.of(*input)));
      }
    }
    return count;
  }

  const graph::Model& model_;
  const graph::ShapeTable& types_;
  verify::HalfCheck check_;
};

void requireWithin(const Result& result, double tolerance) {
  if (result.found.empty()) return;
  throw checkFailed("in float16, '{}' is off by {:.2g} of its range, and the tolerance is {}",
                    result.worst, result.relative, tolerance)
      .found(result.found)
      .expected(result.expected)
      .hint("give real inputs with --sample, allow more with --tolerance, or leave out --fp16");
}

Fp16Report describePlan(const graph::Model& model, const HalfPlan& plan) {
  std::map<Precision, std::vector<std::string>> kept;
  const std::vector<graph::Node*> nodes = model.graph().nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (plan[i] > Precision::kUnconcerned) kept[plan[i]].push_back(nodes[i]->describe());
  }
  Fp16Report report{.nodes = std::ranges::count(plan, Precision::kHalf)};
  for (auto& [why, names] : kept) {
    report.kept.push_back({std::string(passes::reasonFor(why)), std::move(names)});
  }
  return report;
}

}  // namespace

bool wantsHalf(Conversion& conversion) {
  if (!conversion.options.fp16) return false;
  if (const graph::Node* node = passes::findQuantisation(conversion.model)) {
    throw badInput(
        "--fp16 does not apply to a quantised model: {} works on integers with float32 scales, "
        "and runtimes refuse float16 there",
        node->describe())
        .hint("leave out --fp16, or convert the float32 model that this one was made from");
  }
  if (!passes::isHalf(conversion.model)) return true;
  conversion.report.warnings.emplace_back(
      "the model is float16 already, so --fp16 leaves its types as they are");
  return false;
}

void convertToHalf(Conversion& conversion) {
  const Fp16Options options = conversion.options.fp16.value_or(Fp16Options{});
  graph::Model& model = conversion.model;
  ConvertReport& report = conversion.report;
  const double tolerance = options.tolerance.value_or(verify::kHalfTolerance);
  const passes::Survey& survey = conversion.survey();
  std::vector<runtime::Tensors> batches = batchesOf(conversion.samples());
  const passes::Ranges ranges = passes::measureRanges(model, survey, batches);
  const HalfPlan careful =
      passes::planHalf(model, survey.shapes, ranges, options.keep, /*careful=*/true);
  HalfPlan plan =
      passes::planHalf(model, survey.shapes, ranges, options.keep, !conversion.options.verify);
  const passes::HalfOptions ends{.inputs = options.inputsAndOutputs,
                                 .outputs = options.inputsAndOutputs && !conversion.nms};

  std::optional<Guard> guard;
  Result rounded;
  if (conversion.options.verify) {
    rounded =
        guard.emplace(conversion, std::move(batches), tolerance).meetTolerance(plan, careful, ends);
    requireWithin(rounded, tolerance);
  }
  Fp16Report& summary = report.fp16.emplace(describePlan(model, plan));
  if (summary.nodes == 0) {
    report.warnings.emplace_back("no node of this model can compute in float16");
  }
  passes::applyHalf(model, survey.shapes, plan, ends);
  if (guard) {
    const Result real = guard->check().measure(graph::Model(model.toProto()), /*optimise=*/true, 1);
    requireWithin(real, tolerance);
    summary.error = rounded.relative;
    summary.worstTensor = rounded.worst;
    Verification& verification = report.verification;
    verification.done = true;
    verification.batchSizes = {survey.inputs.batch()};
    verification.largestDifference =
        std::max({verification.largestDifference, rounded.largest, real.largest});
    if (const auto& hidden = guard->check().unchecked(); !hidden.empty()) {
      verification.unchecked.push_back(
          fmt::format("{} in float16, where near-ties decide; the inputs of NMS were compared",
                      fmt::join(hidden, ", ")));
    }
  }
  if (conversion.options.samples.empty()) {
    report.verification.unchecked.emplace_back(
        "float16's ranges on real inputs; --sample gives some");
  }
  conversion.changed();
}

}  // namespace graft::api
