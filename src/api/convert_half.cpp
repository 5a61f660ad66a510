#include <algorithm>
#include <numeric>

#include "api/conversion.h"
#include "passes/half/half.h"
#include "verify/half_check.h"

namespace graft::api {
namespace {

using passes::HalfPlan;
using passes::Precision;
using Result = verify::HalfCheck::Result;

// At least three batches, which hold all the user's samples or as many as is quick.
std::vector<runtime::Tensors> batchesOf(const verify::Samples& samples) {
  constexpr size_t kMostImages = 64;
  const auto size = static_cast<size_t>(samples.inputs().batch());
  std::vector<runtime::Tensors> batches;
  for (size_t first = 0; first < std::clamp<size_t>(samples.givenCount(), 3, kMostImages);
       first += size) {
    std::vector<size_t> indices(size);
    std::iota(indices.begin(), indices.end(), first);
    batches.push_back(samples.batch(indices));
  }
  return batches;
}

class Guard {
 public:
  Guard(Conversion& conversion, std::vector<runtime::Tensors> batches, double tolerance)
      : model_(conversion.model),
        types_(conversion.survey().shapes),
        check_(conversion.model, conversion.survey(), std::move(batches), tolerance) {}

  const verify::HalfCheck& check() const { return check_; }

  Result errorOf(const HalfPlan& plan, passes::HalfOptions options = {}) const {
    graph::Model version(model_.toProto());
    options.simulate = true;
    passes::applyHalf(version, types_, plan, options);
    return check_.measure(std::move(version), /*optimise=*/false);
  }

  // Finds the error of each stretch of nodes alone, and gives up the worst until the rest passes.
  Result meetTolerance(HalfPlan& plan, passes::HalfOptions options) const {
    constexpr size_t kStretches = 8;
    Result result = errorOf(plan, options);
    if (result.found.empty()) return result;
    std::vector<size_t> places;
    for (size_t i = 0; i < plan.size(); ++i) {
      if (plan[i] == Precision::kHalf) places.push_back(i);
    }
    const size_t length = (places.size() + kStretches - 1) / kStretches;
    std::vector<std::pair<double, std::span<const size_t>>> stretches;
    for (size_t first = 0; first < places.size(); first += length) {
      const auto stretch =
          std::span(places).subspan(first, std::min(length, places.size() - first));
      HalfPlan alone(plan.size(), Precision::kSensitive);
      for (const size_t place : stretch) alone[place] = Precision::kHalf;
      stretches.emplace_back(errorOf(alone).relative, stretch);
    }
    std::ranges::stable_sort(stretches, std::greater(),
                             [](const auto& entry) { return entry.first; });
    for (size_t i = 0; i + 1 < stretches.size() && !result.found.empty(); ++i) {
      for (const size_t place : stretches[i].second) plan[place] = Precision::kSensitive;
      result = errorOf(plan, options);
    }
    return result;
  }

 private:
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
  for (auto& [why, names] : kept)
    report.kept.push_back({std::string(passes::reasonFor(why)), std::move(names)});
  return report;
}

}  // namespace

void convertToHalf(Conversion& conversion) {
  const Fp16Options options = conversion.options.fp16.value_or(Fp16Options{});
  graph::Model& model = conversion.model;
  ConvertReport& report = conversion.report;
  const double tolerance = options.tolerance.value_or(verify::kHalfTolerance);
  const passes::Survey& survey = conversion.survey();
  std::vector<runtime::Tensors> batches = batchesOf(conversion.samples());
  HalfPlan plan = passes::planHalf(model, survey.shapes,
                                   passes::measureRanges(model, survey, batches), options.keep);
  const passes::HalfOptions ends{.inputs = options.inputsAndOutputs,
                                 .outputs = options.inputsAndOutputs && !conversion.nms};

  std::optional<Guard> guard;
  Result rounded;
  if (conversion.options.verify) {
    rounded = guard.emplace(conversion, std::move(batches), tolerance).meetTolerance(plan, ends);
    requireWithin(rounded, tolerance);
  }
  Fp16Report& summary = report.fp16.emplace(describePlan(model, plan));
  if (summary.nodes == 0)
    report.warnings.emplace_back("no node of this model can compute in float16");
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
