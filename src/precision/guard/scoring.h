// What the task metrics share.
#pragma once

#include "precision/guard/task_metric.h"
#include "predict/predictor.h"
#include "support/worker_pool.h"

namespace graft::precision {

/// Opens versions of one model as `graft eval` would open their files.
class Versions {
 public:
  Versions(const load::LoadedModel& loaded, float confidence);

  load::LoadedModel load(const graph::Model& version) const;
  std::shared_ptr<const predict::Predictor> open(const graph::Model& version) const;

 private:
  load::LoadedModel pattern_;
  detect::NmsRules rules_;
};

/// One sample, repeated if the model's batch is fixed above 1.
runtime::Tensors feedsOf(const passes::Samples& samples, size_t index);

/// work(0) to work(count - 1) run on all cores, and take() gets their results in order.
template <class Work, class Take>
void forEachSample(size_t count, const AccuracyOptions& options, const Work& work,
                   const Take& take) {
  forEachInOrder(count, coreCount(), work, [&](size_t i, auto&& result) {
    take(i, std::forward<decltype(result)>(result));
    if (options.progress) options.progress(i + 1, count);
  });
}

/// The error of some values as a share of their variance, on some samples.
class RelativeError {
 public:
  RelativeError(const graph::Model& reference, std::vector<std::string> names,
                const passes::Samples& samples, std::vector<size_t> indices,
                const std::filesystem::path& ort);

  /// For each value. For integers, it is the share that has changed.
  std::vector<double> of(const graph::Model& version) const;

 private:
  template <class Take>
  void run(const graph::Model& model, const Take& take) const;

  std::vector<std::string> names_;
  passes::Samples samples_;
  std::vector<size_t> indices_;
  runtime::SessionOptions options_;
  std::vector<runtime::Tensors> expected_;
};

Error tooFewToTell(const std::string& found, const std::string& expected);
/// These two throw if one label more or less would decide, and if the original scores too little
/// to lose anything.
void requireLabels(int64_t count, const AccuracyOptions& options);
void requireScore(const std::string& metric, double score, const AccuracyOptions& options);

/// Measures on some of the samples, without labels.
class SampleMetric : public TaskMetric {
 protected:
  SampleMetric(passes::Samples samples, std::vector<size_t> indices, AccuracyOptions options)
      : samples_(std::move(samples)), indices_(std::move(indices)), options_(std::move(options)) {}

  void requireSamples(size_t needed) const {
    if (indices_.size() >= needed) return;
    const size_t given = samples_.givenCount();
    const bool halved = indices_.size() < given;
    throw tooFewToTell(fmt::format("{} sample{}", given, given == 1 ? "" : "s"),
                       halved ? fmt::format("{} or more, since half of them calibrate", 2 * needed)
                              : fmt::format("{} or more", needed));
  }

  void requireFound(size_t count, std::string_view what) const {
    constexpr size_t kNeeded = 16;
    if (count >= kNeeded) return;
    throw tooFewToTell(
        fmt::format("{} {} in the {} samples that are held out", count, what, indices_.size()),
        fmt::format("{} or more", kNeeded));
  }

  runtime::Tensors sampleFor(const predict::Predictor& predictor, size_t i) const {
    runtime::Tensors feeds = samples_.sample(indices_[i]);
    for (auto& [name, tensor] : feeds) tensor = tensor.cast(predictor.inputs.find(name)->type);
    return feeds;
  }

  AccuracyReport reportOf(std::string metric, double drop) const {
    return {std::move(metric), std::ssize(indices_), drop, maxDropOf(options_)};
  }

  passes::Samples samples_;
  std::vector<size_t> indices_;
  AccuracyOptions options_;
};

}  // namespace graft::precision
