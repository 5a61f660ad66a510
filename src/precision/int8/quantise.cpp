#include "precision/int8/quantise.h"

#include <cmath>
#include <numeric>

#include "passes/fold_affine.h"
#include "passes/fold_weights.h"
#include "passes/half/half.h"
#include "passes/quantised/float_form.h"
#include "passes/quantised/qdq_form.h"
#include "precision/guard/scoring.h"
#include "precision/guard/search.h"
#include "precision/guard/speedup.h"
#include "precision/int8/writer.h"

namespace graft::precision {
namespace {

// Float32 throughout, with each layer's weights in one constant.
void makePlain(load::LoadedModel& loaded, std::span<const std::string> keep) {
  graph::Model& model = loaded.model;
  if (model.graph().findNode(graph::Trait::kQuantised) != nullptr) passes::removeQuantisers(model);
  if (passes::isHalf(model)) passes::widenHalf(model);
  passes::allowPerChannelScales(model);
  graph::Rewriter(model, "").unlistWeights();
  loaded.changed();
  const auto isWeight = [](const graph::Node& node, size_t input) {
    return input > 0 && node.isAnyOf({"BatchNormalization", "Conv", "Gemm", "MatMul"});
  };
  passes::foldInputs(model, isWeight, loaded.inputs(), loaded.session);
  passes::foldBatchNorms(model, passes::nodesAskedFor(model, keep));
  loaded.changed();
}

class Quantisation {
 public:
  Quantisation(load::LoadedModel& loaded, const passes::Samples& samples,
               std::span<const size_t> indices, const QuantiseOptions& options)
      : samples_(samples),
        indices_(indices),
        options_(options),
        ort_(loaded.session.ort),
        network_(loaded.model, loaded.measurement(), options.scheme == Scheme::kPerChannel) {
    const auto asked = passes::nodesAskedFor(loaded.model, options.keep);
    for (size_t i = 0; i < network_.layers.size(); ++i) {
      if (!asked.contains(loaded.model.graph().find(network_.layers[i].output)->producer())) {
        chosen_.push_back(i);
      }
    }
    if (chosen_.empty()) {
      throw badInput("the model has no layer that could be int8")
          .expected(
              "a Conv, Gemm or MatMul with constant weights, outside --keep-fp32 and any Loop or "
              "If");
    }
    calibrate(loaded.session);
  }

  void keepWithin(AccuracyGuard& guard, Int8Report& report) {
    const bool holds = guard.holds(deployed(chosen_));
    const AccuracyReport unguarded = guard.last();
    report.unguardedDrop = unguarded.drop;
    if (holds) return;
    const RelativeError error = errorOnFirst(kErrorSamples);
    const auto kept = keepSensitive(
        {.places = chosen_,
         .stretches = 24,
         .tolerance = INFINITY,
         .errorOf = [&](Places part) { return errorOf(error, part); },
         // A float layer also costs the conversions around it.
         .costOf =
             [&](Places part) {
               return flopsOf(part) / flopsOf(chosen_) +
                      0.25 * static_cast<double>(part.size()) / static_cast<double>(chosen_.size());
             },
         .passesWithout =
             [&](Places part) { return guard.holds(deployed(without(chosen_, part))); }});
    if (!kept) throw guard.refusal("int8", unguarded);
    chosen_ = without(chosen_, *kept);
  }

  graph::Model finish(Int8Report& report) const {
    const std::vector<size_t> all = passes::indicesFrom(0, network_.layers.size());
    report.layers = std::ssize(chosen_);
    report.share = flopsOf(chosen_) / flopsOf(all);
    for (const size_t place : without(all, chosen_)) {
      report.kept.push_back(network_.layers[place].description);
    }
    if (options_.deploy) {
      report.speedup = speedupOf(deployed({}), deployed(chosen_), samples_, ort_);
    }
    return withInt8Layers(network_, calibration_, chosen_);
  }

 private:
  static constexpr size_t kErrorSamples = 8;

  // Each resolution gets the tightness with the least error in the last layers, on samples that the
  // ranges have not seen yet.
  void calibrate(const runtime::SessionOptions& session) {
    Calibrator calibrator(network_, options_.scheme, session);
    const size_t unseen = std::min(indices_.size() / 4, kErrorSamples);
    calibrator.observe(samples_, indices_.subspan(unseen), options_.accuracy);
    if (unseen > 0) {
      const RelativeError error = errorOnFirst(unseen);
      for (const auto& [resolution, layers] : calibrator.layersByResolution()) {
        const auto errorWith = [&, resolution = resolution, &layers = layers](Tightness tightness) {
          calibrator.setTightness(resolution, tightness);
          calibration_ = calibrator.calibrate(layers);
          return errorOf(error, layers);
        };
        std::array<double, kTightnesses.size()> errors{};
        std::ranges::transform(kTightnesses, errors.begin(), errorWith);
        calibrator.setTightness(resolution,
                                kTightnesses[std::ranges::min_element(errors) - errors.begin()]);
      }
    }
    calibrator.observe(samples_, indices_.first(unseen), options_.accuracy);
    calibration_ = calibrator.calibrate(chosen_);
  }

  RelativeError errorOnFirst(size_t count) const {
    const std::span first = indices_.first(std::min(count, indices_.size()));
    return {network_.model, network_.lastOutputs(), samples_, {first.begin(), first.end()}, ort_};
  }

  double errorOf(const RelativeError& error, Places places) const {
    const std::vector<double> shares = error.of(deployed(places));
    return std::sqrt(std::reduce(shares.begin(), shares.end()));
  }

  graph::Model deployed(Places places) const {
    graph::Model version = withInt8Layers(network_, calibration_, places);
    return options_.deploy ? options_.deploy(std::move(version)) : std::move(version);
  }

  double flopsOf(Places places) const {
    return std::accumulate(places.begin(), places.end(), 0.0, [&](double sum, size_t place) {
      return sum + network_.layers[place].flops;
    });
  }

  const passes::Samples& samples_;
  std::span<const size_t> indices_;
  const QuantiseOptions& options_;
  std::filesystem::path ort_;
  Network network_;
  Calibration calibration_;
  std::vector<size_t> chosen_;
};

}  // namespace

bool needsQuantising(const graph::Model& model, Scheme scheme, bool hasSamples,
                     Warnings& warnings) {
  const bool quantised = model.graph().findNode(graph::Trait::kQuantised) != nullptr;
  if (quantised && (scheme == Scheme::kPerChannel || passes::isSymmetricQdq(model))) {
    warnings.emplace_back("the model is quantised already, and keeps its own scales");
    return false;
  }
  if (hasSamples) return true;
  throw badInput("int8 needs real inputs, from which it takes the range of each tensor")
      .hint("give a folder of 64 or more pictures, or NumPy files, with --sample");
}

Int8Report quantise(load::LoadedModel& loaded, const passes::Samples& samples,
                    const QuantiseOptions& options, AccuracyGuard& guard) {
  const std::span<const size_t> calibrationSamples = guard.calibrationSamples();
  makePlain(loaded, options.keep);
  Int8Report report{.calibrationSamples = std::ssize(calibrationSamples)};
  Quantisation quantisation(loaded, samples, calibrationSamples, options);
  if (guard.measures()) quantisation.keepWithin(guard, report);
  loaded.model = quantisation.finish(report);
  loaded.changed();
  return report;
}

}  // namespace graft::precision
