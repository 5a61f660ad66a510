// Without labels, the model's own results stand in for them.
#include <cmath>
#include <numeric>

#include "eval/contender.h"
#include "passes/feeds.h"
#include "precision/guard/scoring.h"

namespace graft::precision {
namespace {

// The confident objects are the labels. All classes share one precision-recall curve, since a few
// pictures have too few objects of each.
class DetectorAgreement final : public SampleMetric {
 public:
  DetectorAgreement(const load::LoadedModel& loaded, const passes::Samples& samples,
                    std::vector<size_t> indices, const AccuracyOptions& options)
      : SampleMetric(samples, std::move(indices), options), versions_(loaded, kLowestScore) {
    requireSamples(4);
    size_t count = 0;
    detect(loaded.model, [&](size_t, eval::Objects objects) {
      std::erase_if(objects,
                    [](const eval::Object& one) { return one.score < eval::kVisibleScore; });
      for (const eval::Object& one : objects) ownError_ += 1 - one.score;
      count += labels_.emplace_back(std::move(objects)).size();
    });
    ownError_ /= static_cast<double>(std::max<size_t>(count, 1));
    requireFound(count, fmt::format("objects that score above {}", eval::kVisibleScore));
  }

  AccuracyReport measure(const graph::Model& version) override {
    const passes::ImageSize size = samples_.inputs().imageSize().value_or(passes::ImageSize{});
    const auto [height, width] =
        std::pair(static_cast<int>(size.height), static_cast<int>(size.width));
    std::vector<eval::Tally> tallies;
    detect(version, [&](size_t i, const eval::Objects& objects) {
      for (size_t m = 0; m < measures_.size(); ++m) {
        if (i == 0) tallies.emplace_back(measures_[m], 1);
        eval::Matches matches = eval::match(measures_[m], {labels_[i], width, height}, objects);
        for (auto& prediction : matches.predictions) prediction.classIndex = 0;
        for (auto& label : matches.labels) label.classIndex = 0;
        tallies[m].add(matches);
      }
    });
    std::optional<AccuracyReport> worst;
    for (eval::Tally& tally : tallies) {
      tally.sort();
      const double disagreement = 1 - tally.headline()[0];
      // Errors that are independent add as squares, so a model that errs much itself loses little.
      const double drop = std::max(kMinLossPerDisagreement * disagreement,
                                   std::hypot(ownError_, disagreement) - ownError_);
      if (!worst || drop > worst->drop) worst = reportOf(tally.headlineNames()[0], drop);
    }
    return worst.value();
  }

 private:
  static constexpr float kLowestScore = 0.05F;
  // docs/benchmarks.md compares the estimate with measured losses.
  static constexpr double kMinLossPerDisagreement = 0.1;

  template <class Take>
  void detect(const graph::Model& model, const Take& take) {
    constexpr int32_t kMaxClasses = 1 << 16;
    eval::Runnable runnable{.predictor = versions_.open(model),
                            .toleratesNonsense = !labels_.empty()};
    runnable.pairing.dataClasses.resize(
        std::max<int64_t>(runnable.predictor->head.classes, kMaxClasses));
    std::iota(runnable.pairing.dataClasses.begin(), runnable.pairing.dataClasses.end(), 0);
    const Task task = runnable.predictor->head.extras.task;
    measures_ = {task == Task::kOriented ? eval::Measure::kOriented : eval::Measure::kBox};
    if (task == Task::kSegment) measures_.push_back(eval::Measure::kMask);
    if (eval::keypointCount(runnable.predictor->head) > 0) {
      measures_.push_back(eval::Measure::kKeypoints);
    }
    const auto work = [&](size_t i) {
      const predict::Prepared prepared{sampleFor(*runnable.predictor, i)};
      return runnable.predict({&prepared, 1})[0];
    };
    forEachSample(indices_.size(), options_, work, take);
  }

  Versions versions_;
  std::vector<eval::Measure> measures_;
  std::vector<eval::Objects> labels_;
  // What the original's scores lack of certainty, on average.
  double ownError_ = 0;
};

// The model's probabilities say how likely each class is to be right. Few samples have few changed
// answers, so the divergence of the probabilities counts too: where it is small, the expected loss
// of top-1 is about half of it.
class ClassifierAgreement final : public SampleMetric {
 public:
  ClassifierAgreement(const load::LoadedModel& loaded, const passes::Samples& samples,
                      std::vector<size_t> indices, const AccuracyOptions& options)
      : SampleMetric(samples, std::move(indices), options), versions_(loaded, 0) {
    requireSamples(16);
    classify(loaded.model,
             [&](size_t, std::vector<double> p) { expected_.push_back(std::move(p)); });
  }

  AccuracyReport measure(const graph::Model& version) override {
    constexpr double kTiny = 1e-6;
    double regret = 0;
    double divergence = 0;
    classify(version, [&](size_t i, const std::vector<double>& q) {
      const std::vector<double>& p = expected_[i];
      regret += std::ranges::max(p) - p[std::ranges::max_element(q) - q.begin()];
      for (size_t c = 0; c < p.size(); ++c) {
        divergence += (p[c] + kTiny) * std::log((p[c] + kTiny) / (q[c] + kTiny));
      }
    });
    const double drop = std::max(divergence / 2, regret) / static_cast<double>(indices_.size());
    return reportOf("top1", drop < 1 ? drop : 1);
  }

 private:
  template <class Take>
  void classify(const graph::Model& model, const Take& take) const {
    const auto predictor = versions_.open(model);
    const int64_t batch = predictor->inputs.batch();
    const auto work = [&](size_t i) {
      const runtime::Tensors outputs =
          predictor->sessions->on(predict::Cores::kOne)
              .run(passes::joinFeeds(std::vector(batch, sampleFor(*predictor, i)),
                                     predictor->inputs),
                   predictor->head.sources);
      const std::vector<detect::Rows> rows = detect::readRows(outputs, predictor->head, batch);
      std::vector<double> p;
      for (const detect::Row& row : rows[0]) p.push_back(std::max(row.score, 1e-30F));
      const double total = std::reduce(p.begin(), p.end());
      for (double& one : p) one /= total;
      return p;
    };
    forEachSample(indices_.size(), options_, work, take);
  }

  Versions versions_;
  std::vector<std::vector<double>> expected_;
};

class OutputAgreement final : public SampleMetric {
 public:
  OutputAgreement(const load::LoadedModel& loaded, const passes::Samples& samples,
                  std::vector<size_t> indices, const AccuracyOptions& options)
      : SampleMetric(samples, std::move(indices), options),
        error_(loaded.model, graph::namesOf(loaded.model.graph().outputs()), samples, indices_,
               loaded.session.ort) {
    requireSamples(4);
  }

  AccuracyReport measure(const graph::Model& version) override {
    const std::vector<double> shares = error_.of(version);
    if (shares.empty()) throw badInput("no output of the model is a tensor, so no loss could show");
    return reportOf("explained_variance", std::ranges::max(shares));
  }

 private:
  RelativeError error_;
};

}  // namespace

std::unique_ptr<TaskMetric> unlabelledMetric(load::LoadedModel& loaded,
                                             const passes::Samples& samples,
                                             std::vector<size_t> indices,
                                             const AccuracyOptions& options) {
  const std::optional<detect::Head> head = loaded.outputHeadIfAny();
  if (!head) {
    constexpr size_t kMaxKept = 32;  // whole outputs stay in memory
    indices.resize(std::min(indices.size(), kMaxKept));
    return std::make_unique<OutputAgreement>(loaded, samples, std::move(indices), options);
  }
  if (head->extras.task == Task::kClassify) {
    return std::make_unique<ClassifierAgreement>(loaded, samples, std::move(indices), options);
  }
  return std::make_unique<DetectorAgreement>(loaded, samples, std::move(indices), options);
}

}  // namespace graft::precision
