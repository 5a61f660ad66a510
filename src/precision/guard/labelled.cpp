// The task's own metric, as `graft eval` gives it.
#include <numeric>

#include "eval/scoring.h"
#include "eval/semantic/scoring.h"
#include "precision/guard/scoring.h"

namespace graft::precision {
namespace {

class LabelledMetric final : public TaskMetric {
 public:
  LabelledMetric(const load::LoadedModel& loaded, AccuracyOptions options)
      : options_(std::move(options)), versions_(loaded, 0.001F) {
    const auto predictor = versions_.open(loaded.model);
    dataset_ = eval::readDataset(
        options_.data,
        {.classes = predictor->head.classes, .keypoints = eval::keypointCount(predictor->head)});
    const std::vector<int64_t> counts = dataset_.labelCounts();
    requireLabels(std::reduce(counts.begin(), counts.end()), options_);
    Warnings ignored;
    pairing_ = eval::pairClasses(predictor->names, predictor->head.classes, dataset_,
                                 eval::PairBy::kEither, ignored);
    before_ = score(predictor);
    requireScore(before_[0].first, before_[0].second, options_);
  }

  // Of boxes and masks, say, the one that loses more counts.
  AccuracyReport measure(const graph::Model& version) override {
    const Scores after = score(versions_.open(version));
    size_t worst = 0;
    const auto dropOf = [&](size_t i) { return before_[i].second - after[i].second; };
    for (size_t i = 1; i < after.size(); ++i) worst = dropOf(i) > dropOf(worst) ? i : worst;
    return {.metric = after[worst].first,
            .samples = std::ssize(dataset_.pictures),
            .drop = dropOf(worst),
            .maxDrop = maxDropOf(options_),
            .before = before_[worst].second,
            .after = after[worst].second};
  }

 private:
  using Scores = std::vector<std::pair<std::string, double>>;

  Scores score(const std::shared_ptr<const predict::Predictor>& predictor) const {
    Warnings ignored;
    eval::Contender contender = eval::contenderFor(
        "the model", {predictor, predictor->requirePreprocess(), pairing_, !before_.empty()},
        dataset_, ignored);
    eval::score(dataset_, passes::indicesFrom(0, dataset_.pictures.size()), {&contender, 1},
                {coreCount(), options_.progress});
    Scores scores;
    for (const eval::Tally& tally : contender.tallies) {
      scores.emplace_back(tally.headlineNames()[0], tally.headline()[0]);
    }
    return scores;
  }

  AccuracyOptions options_;
  Versions versions_;
  eval::Dataset dataset_;
  eval::Pairing pairing_;
  Scores before_;
};

class LabelledMaps final : public TaskMetric {
 public:
  LabelledMaps(const load::LoadedModel& loaded, AccuracyOptions options)
      : options_(std::move(options)), versions_(loaded, 0) {
    Warnings ignored;
    data_ = eval::findMasks(options_.data, {}, ignored);
    before_ = score(loaded.model);
    requireScore("miou", before_, options_);
  }

  AccuracyReport measure(const graph::Model& version) override {
    const double after = score(version);
    return {"miou", std::ssize(data_), before_ - after, maxDropOf(options_), before_, after};
  }

 private:
  double score(const graph::Model& version) const {
    EvalReport report{.data = options_.data, .models = {{}}};
    eval::scoreClassMaps(data_, std::array{versions_.open(version)},
                         {coreCount(), options_.progress}, report);
    return report.models[0].metrics.at("miou");
  }

  AccuracyOptions options_;
  Versions versions_;
  std::vector<eval::MaskedPicture> data_;
  double before_ = 0;
};

}  // namespace

std::unique_ptr<TaskMetric> labelledMetric(load::LoadedModel& loaded,
                                           const AccuracyOptions& options) {
  if (const auto head = loaded.decodedHeadIfAny(); head && head->extras.task == Task::kSemantic) {
    return std::make_unique<LabelledMaps>(loaded, options);
  }
  return std::make_unique<LabelledMetric>(loaded, options);
}

}  // namespace graft::precision
