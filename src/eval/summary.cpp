#include "eval/summary.h"

#include <algorithm>
#include <numeric>

#include "eval/metrics/bootstrap.h"
#include "support/quantile.h"

namespace graft::eval {
namespace {

void addScores(const Contender& contender, const Dataset& dataset, std::span<const int64_t> counts,
               ModelEvaluation& entry) {
  entry.task = contender.task;
  if (!contender.seconds.empty()) entry.medianMs = 1000 * quantile(contender.seconds, 0.5);
  for (const Tally& tally : contender.tallies) entry.metrics.merge(tally.metrics());
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    ClassScores& scores = entry.classes.emplace_back(dataset.classes[i].name, counts[i]);
    for (const Tally& tally : contender.tallies) scores.metrics.merge(tally.metricsOf(i));
  }
}

void addDifferences(const Tally& baseline, std::span<const Contender> contenders, size_t threads,
                    EvalReport& report) {
  Resamples drawn;
  const Metrics& first = report.models[0].metrics;
  const std::array<std::string, 2> names = baseline.headlineNames();
  for (size_t i = 1; i < contenders.size() && first.contains(names[0]); ++i) {
    const auto tally =
        std::ranges::find(contenders[i].tallies, baseline.measure(), &Tally::measure);
    if (tally == contenders[i].tallies.end()) continue;
    if (drawn.empty()) drawn = resample(baseline, threads);
    const Resamples other = resample(*tally, threads);
    ModelEvaluation& entry = report.models[i];
    for (size_t metric = 0; metric < names.size(); ++metric) {
      const auto [low, high] = differenceInterval(drawn, other, metric);
      entry.differences[names[metric]] = {entry.metrics.at(names[metric]) - first.at(names[metric]),
                                          low, high};
    }
  }
}

}  // namespace

void summarise(const Dataset& dataset, std::span<const Contender> contenders, size_t threads,
               EvalReport& report) {
  const std::vector<int64_t> counts = dataset.labelCounts();
  report.format = dataset.format;
  report.images = std::ssize(dataset.pictures);
  report.labels = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  report.backgrounds = std::ranges::count_if(dataset.pictures,
                                             [](const Picture& one) { return one.labels.empty(); });
  for (size_t i = 0; i < contenders.size(); ++i) {
    addScores(contenders[i], dataset, counts, report.models[i]);
    for (const Tally& tally : contenders[i].tallies) {
      for (const std::string& name : tally.headlineNames()) {
        if (report.models[i].metrics.contains(name) &&
            std::ranges::count(report.mainMetrics, name) == 0) {
          report.mainMetrics.push_back(name);
        }
      }
    }
  }
  for (const Tally& baseline : contenders[0].tallies) {
    addDifferences(baseline, contenders, threads, report);
  }
}

}  // namespace graft::eval
