#include "precision/half.h"

#include <algorithm>
#include <cmath>

#include "passes/fold_affine.h"
#include "passes/fold_weights.h"
#include "passes/half/half.h"
#include "passes/opset.h"
#include "precision/guard/guard.h"
#include "precision/guard/search.h"

namespace graft::precision {
namespace {

using passes::HalfPlan;
using passes::Precision;

// ORT computes most float16 nodes of a CPU in float32, so this measures copies that round instead.
class HalfGuard {
 public:
  HalfGuard(const verify::Original& original, const graph::Model& model,
            const passes::MeasuredShapes& measurement, passes::HalfOptions ends,
            AccuracyGuard* accuracy)
      : model_(model),
        types_(measurement.shapes),
        ends_(ends),
        guard_(original, measurement.options.ort, verify::Policy::Search::kUnoptimised, accuracy) {}

  // Throws if nothing helps.
  verify::Verdict run(HalfPlan& plan, const HalfPlan& careful) {
    verify::Verdict result;
    do {
      result = meetTolerance(plan, careful);
    } while (!result.mismatch && !(guard_.passesTheRest(rounded(plan, ends_)) &&
                                   guard_.passesTheRest(written(plan), Guard::Way::kAsWritten)));
    if (result.mismatch && guard_.accuracy() != nullptr) {
      throw guard_.accuracy()->refusal("float16", unguarded_);
    }
    if (result.mismatch) refuse(result);
    return result;
  }

 private:
  // ORT rounds in fewer places than a GPU does. That errs less as a rule, but not always.
  verify::Verdict measure(const HalfPlan& plan) {
    if (guard_.accuracy() != nullptr) {  // the last that holds is reported
      const verify::Verdict real = guard_.measure(written(plan), Guard::Way::kAsWritten);
      return real.mismatch ? real : guard_.measure(rounded(plan, ends_));
    }
    verify::Verdict result = guard_.measure(rounded(plan, ends_));
    if (result.mismatch || result.error <= guard_.tolerance() / 4) return result;
    const verify::Verdict real = guard_.measure(written(plan), Guard::Way::kAsWritten);
    return real.mismatch ? real : result;
  }

  [[noreturn]] void refuse(const verify::Verdict& result) const {
    const verify::Mismatch& at = result.mismatch.value();
    const std::string amount =
        std::isfinite(result.error) ? fmt::format(" by {:.2g} of its range", result.error) : "";
    Error error = !at.fault.empty()
                      ? checkFailed("in float16, {}", at.fault)
                      : checkFailed("in float16, '{}' is off{}, and the tolerance is {}",
                                    result.worst, amount, guard_.tolerance());
    if (!at.found.empty()) error = std::move(error).found(at.found).expected(at.expected);
    throw std::move(error).hint(
        "give real inputs with --sample, allow more with --tolerance, or leave out --fp16");
  }

  // Gives up first what `careful` does not have, and then the stretches of nodes with the largest
  // errors, as few as will do.
  verify::Verdict meetTolerance(HalfPlan& plan, const HalfPlan& careful) {
    verify::Verdict result = measure(plan);
    if (guard_.accuracy() != nullptr) unguarded_ = guard_.accuracy()->last();
    if (result.mismatch && careful != plan) result = measure(plan = careful);
    if (!result.mismatch) return result;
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
    const auto kept = keepSensitive(
        {.places = places,
         .stretches = 12,
         .tolerance = guard_.tolerance(),
         .errorOf =
             [&](Places part) {
               return guard_.errorOf(rounded(with(none, part, Precision::kHalf), {}), 1);
             },
         // Its share of the nodes and of the weights.
         .costOf =
             [&](Places part) {
               return static_cast<double>(part.size()) / static_cast<double>(places.size()) +
                      4 * weightsOf(part) / allWeights;
             },
         .passesWithout =
             [&](Places part) {
               const verify::Verdict tried = measure(with(plan, part, Precision::kSensitive));
               if (!tried.mismatch) result = tried;
               return !tried.mismatch;
             }});
    if (kept) plan = with(plan, *kept, Precision::kSensitive);
    return result;
  }

  graph::Model rounded(const HalfPlan& plan, passes::HalfOptions options) const {
    graph::Model version(model_.toProto());
    options.simulate = true;
    passes::applyHalf(version, types_, plan, options);
    return version;
  }

  graph::Model written(const HalfPlan& plan) const {
    graph::Model version(model_.toProto());
    passes::applyHalf(version, types_, plan, ends_);
    return version;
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
  passes::HalfOptions ends_;
  Guard guard_;
  AccuracyReport unguarded_;
};

// Weights that are still float behind their quantiser would round to other integers in float16.
void allowHalfScales(load::LoadedModel& loaded) {
  constexpr int64_t kHalfScales = 19;
  if (loaded.model.opset() < kHalfScales) passes::changeOpset(loaded.model, kHalfScales);
  const auto isQdq = [](const graph::Node& node, size_t input) {
    return node.is("DequantizeLinear") || (node.is("QuantizeLinear") && input > 0);
  };
  passes::foldInputs(loaded.model, isQdq, loaded.inputs(), loaded.session);
  // QuantizeLinear stays in float32, and TensorRT needs each scale as a constant.
  graph::Rewriter rewriter(loaded.model, "graft/fp16/");
  for (graph::Node* node : loaded.model.graph().nodes()) {
    const std::optional<Tensor> scale =
        node->is("QuantizeLinear") ? node->input(1).constant() : std::nullopt;
    if (scale) rewriter.setInput(*node, 1, &rewriter.addConstant(*scale));
  }
  rewriter.finish();
  loaded.changed();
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

bool takesHalf(const graph::Model& model, Warnings& warnings) {
  const auto isInteger = [](const graph::Node& node) {
    return node.has(graph::Trait::kQuantised) &&
           !(node.has(graph::Trait::kQdq) && node.isStandard());
  };
  if (const graph::Node* node = model.graph().findNode(isInteger)) {
    throw badInput(
        "--fp16 does not apply to this quantised model: {} works on integers with float32 scales, "
        "and runtimes refuse float16 there",
        node->describe())
        .hint("leave out --fp16, or add --int8, which quantises the model anew in QDQ form");
  }
  if (!passes::isHalf(model)) return true;
  warnings.emplace_back("the model is float16 already, so --fp16 leaves its types as they are");
  return false;
}

std::optional<Fp16Report> convertToHalf(load::LoadedModel& loaded, const passes::Samples& samples,
                                        const Fp16Options& options, bool halfOutputs,
                                        const verify::Original* original, AccuracyGuard* accuracy,
                                        Warnings& warnings) {
  graph::Model& model = loaded.model;
  if (model.graph().findNode(graph::Trait::kQdq) != nullptr) allowHalfScales(loaded);
  // ORT would fold them as it loads the model, but in float16, which doubles their error.
  if (passes::foldBatchNorms(model, passes::nodesAskedFor(model, options.keep))) loaded.changed();
  const passes::HalfOptions ends{.inputs = options.inputsAndOutputs, .outputs = halfOutputs};
  HalfPlan plan;
  std::optional<verify::Verdict> measured;
  try {
    const passes::MeasuredShapes& measurement = loaded.measurement();
    const passes::Ranges ranges = passes::measureRanges(model, measurement, searchFeeds(samples));
    const HalfPlan careful =
        passes::planHalf(model, measurement.shapes, ranges, options.keep, /*careful=*/true);
    plan = passes::planHalf(model, measurement.shapes, ranges, options.keep, original == nullptr);
    if (original != nullptr) {
      measured = HalfGuard(*original, model, measurement, ends, accuracy).run(plan, careful);
    }
  } catch (const Error& error) {
    if (ends.inputs || model.graph().findNode(graph::Trait::kLayer) != nullptr) throw;
    warnings.push_back(fmt::format(
        "the model stays in float32, as it has no convolution or matrix product that would gain "
        "from --fp16, and float16 is not shown to be safe: {}",
        error.message()));
    return std::nullopt;
  }

  Fp16Report report = describePlan(model, plan);
  if (measured) {
    std::tie(report.error, report.worstTensor) = std::pair(measured->error, measured->worst);
  }
  if (report.nodes == 0) warnings.emplace_back("no node of this model can compute in float16");
  passes::applyHalf(model, loaded.measurement().shapes, plan, ends);
  loaded.changed();
  return report;
}

}  // namespace graft::precision
