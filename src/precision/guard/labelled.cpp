// The task's own metric, as `graft eval` gives it.
#include <numeric>

#include "eval/scoring.h"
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
    requireEnough();
    Warnings ignored;
    pairing_ = eval::pairClasses(predictor->names, predictor->head.classes, dataset_,
                                 eval::PairBy::kEither, ignored);
    before_ = score(predictor);
    if (!(before_[0].second > maxDropOf(options_))) {
      throw badInput("on {} the model scores only {:.3f} in {}, so no loss could show",
                     options_.data.string(), before_[0].second, before_[0].first)
          .hint("`graft eval` shows how its classes are paired and its pictures prepared");
    }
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

  // One label more or less must not decide.
  void requireEnough() const {
    const std::vector<int64_t> counts = dataset_.labelCounts();
    const int64_t labels = std::reduce(counts.begin(), counts.end());
    const double needed = std::ceil(1 / std::max(maxDropOf(options_), 0.001) - 1e-9);
    if (static_cast<double>(labels) >= needed) return;
    throw tooFewToTell(fmt::format("{} labels in {}", labels, options_.data.string()),
                       fmt::format("{} or more, for --max-drop {}", needed, maxDropOf(options_)));
  }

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

}  // namespace

std::unique_ptr<TaskMetric> labelledMetric(const load::LoadedModel& loaded,
                                           const AccuracyOptions& options) {
  return std::make_unique<LabelledMetric>(loaded, options);
}

}  // namespace graft::precision
