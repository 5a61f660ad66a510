#include "eval/metrics/tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graft::eval {
namespace {

constexpr size_t kAt75 = 5;

using ByThreshold = std::array<double, kThresholds>;

double meanOf(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::string prefixOf(Measure measure) {
  if (measure == Measure::kMask) return "mask_";
  return measure == Measure::kKeypoints ? "pose_" : "";
}

double recallAt(size_t index) { return static_cast<double>(index) * 0.01; }

}  // namespace

// Means over the classes. For a classifier the recalls are its accuracies, as means over pictures.
struct Tally::Summary {
  ByThreshold precision{};
  ByThreshold recall{};
  Curve curve{};
};

// Goes down the predictions of one class. Precision only rises at a true positive, so the curve is
// kept at those alone.
class Tally::Walk {
 public:
  void run(const Class& of, size_t range, std::span<const uint32_t> weights) {
    const auto weightOf = [&](uint32_t picture) { return weights.empty() ? 1 : weights[picture]; };
    labels_ = 0;
    for (const Label& label : of.labels) {
      labels_ += (label.ranges >> range & 1) != 0 ? weightOf(label.picture) : 0;
    }
    for (Steps& steps : steps_) {
      steps.points.clear();
      steps.hits = steps.misses = 0;
    }
    if (labels_ == 0) return;
    int64_t unmatched = 0;
    for (const Entry& entry : of.entries) {
      const uint32_t weight = weightOf(entry.picture);
      if (entry.outcome < kMatched) {
        unmatched += int64_t{entry.outcome >> range & 1} * weight;
      } else if (weight > 0) {
        add(of.outcomes[entry.outcome - kMatched], range, weight, unmatched);
      }
    }
    for (Steps& steps : steps_) {
      steps.misses += unmatched;
      for (size_t i = steps.points.size(); i-- > 1;) {
        steps.points[i - 1].precision =
            std::max(steps.points[i - 1].precision, steps.points[i].precision);
      }
    }
  }

  int64_t labels() const { return labels_; }
  int64_t hits(size_t threshold) const { return steps_[threshold].hits; }

  // COCO: the best precision at each recall or beyond, and 0 where that is never reached.
  Curve cocoCurve(size_t threshold) const {
    const auto& points = steps_[threshold].points;
    Curve curve{};
    auto point = points.begin();
    for (size_t i = 0; i < curve.size(); ++i) {
      while (point != points.end() && point->recall < recallAt(i)) ++point;
      if (point == points.end()) break;
      curve[i] = point->precision;
    }
    return curve;
  }

  // Ultralytics: past the last recall, a straight line from the last precision down to 0.
  Curve ultralyticsCurve(size_t threshold) const {
    const Steps& steps = steps_[threshold];
    Curve curve{};
    if (steps.points.empty()) return curve;
    const double last =
        static_cast<double>(steps.hits) / static_cast<double>(steps.hits + steps.misses);
    auto point = steps.points.begin();
    for (size_t i = 0; i + 1 < curve.size(); ++i) {
      while (point != steps.points.end() && point->recall <= recallAt(i)) ++point;
      curve[i] = point != steps.points.end()
                     ? point->precision
                     : last * (1 - recallAt(i)) / (1 - steps.points.back().recall);
    }
    return curve;
  }

 private:
  struct Point {
    double recall, precision;
  };
  struct Steps {
    std::vector<Point> points;
    int64_t hits = 0;
    int64_t misses = 0;
  };

  void add(const Outcome& outcome, size_t range, uint32_t weight, int64_t unmatched) {
    for (size_t threshold = 0; threshold < kThresholds; ++threshold) {
      Steps& steps = steps_[threshold];
      if ((outcome.falsePositive[range] >> threshold & 1) != 0) steps.misses += weight;
      if ((outcome.truePositive[range] >> threshold & 1) == 0) continue;
      steps.hits += weight;
      const auto hits = static_cast<double>(steps.hits);
      steps.points.push_back({hits / static_cast<double>(labels_),
                              hits / (hits + static_cast<double>(steps.misses + unmatched))});
    }
  }

  int64_t labels_ = 0;
  std::array<Steps, kThresholds> steps_;
};

void Tally::add(const Matches& matches) {
  for (const auto& [classIndex, ranges] : matches.labels) {
    classes_[classIndex].labels.push_back({pictures_, ranges});
  }
  for (const auto& [classIndex, score, outcome] : matches.predictions) {
    Class& of = classes_[classIndex];
    uint32_t code = 0;
    bool plain = true;
    for (size_t range = 0; range < kAreaRanges; ++range) {
      const bool wrong = outcome.falsePositive[range] == kAllThresholds;
      code |= (wrong ? 1 : 0) << range;
      plain = plain && (wrong || (outcome.falsePositive[range] | outcome.truePositive[range]) == 0);
    }
    if (!plain) {
      code = kMatched + static_cast<uint32_t>(of.outcomes.size());
      of.outcomes.push_back(outcome);
    }
    of.entries.push_back({score, pictures_, code});
  }
  ++pictures_;
}

void Tally::sort() {
  for (Class& of : classes_) std::ranges::stable_sort(of.entries, std::greater(), &Entry::score);
}

Tally::Summary Tally::summarise(std::span<const Class> classes, size_t range,
                                std::span<const uint32_t> weights) const {
  Summary summary;
  Walk walk;
  double total = 0;
  for (const Class& of : classes) {
    walk.run(of, range, weights);
    if (walk.labels() == 0) continue;
    const auto labels = static_cast<double>(walk.labels());
    total += measure_ == Measure::kClass ? labels : 1;
    for (size_t threshold = 0; threshold < kThresholds; ++threshold) {
      const auto hits = static_cast<double>(walk.hits(threshold));
      summary.recall[threshold] += measure_ == Measure::kClass ? hits : hits / labels;
      if (measure_ == Measure::kClass) continue;
      const bool oriented = measure_ == Measure::kOriented;
      const Curve curve = oriented ? walk.ultralyticsCurve(threshold) : walk.cocoCurve(threshold);
      // The mean of the points; or the area under them, by trapezoids.
      summary.precision[threshold] +=
          oriented ? (meanOf(curve) * 101 - curve[0] / 2) / 100 : meanOf(curve);
      if (threshold == 0) {
        std::ranges::transform(summary.curve, curve, summary.curve.begin(), std::plus());
      }
    }
  }
  for (const std::span<double> sums :
       {std::span<double>(summary.precision), std::span<double>(summary.recall),
        std::span<double>(summary.curve)}) {
    for (double& sum : sums) sum = total > 0 ? sum / total : NAN;
  }
  return summary;
}

std::array<std::string, 2> Tally::headlineNames() const {
  if (measure_ == Measure::kClass) return {"top1", "top5"};
  return {prefixOf(measure_) + "map50_95", prefixOf(measure_) + "map50"};
}

std::array<double, 2> Tally::headlineOf(const Summary& summary) const {
  if (measure_ == Measure::kClass) return {summary.recall[0], summary.recall[1]};
  return {meanOf(summary.precision), summary.precision[0]};
}

std::array<double, 2> Tally::headline(std::span<const uint32_t> weights) const {
  return headlineOf(summarise(classes_, 0, weights));
}

Metrics Tally::metrics() const {
  const Summary all = summarise(classes_, 0, {});
  const auto names = headlineNames();
  Metrics metrics = {{names[0], headlineOf(all)[0]}, {names[1], headlineOf(all)[1]}};
  const std::string prefix = prefixOf(measure_);
  if (measure_ != Measure::kClass) {
    metrics[prefix + "map75"] = all.precision[kAt75];
    metrics[prefix + "mar"] = meanOf(all.recall);
  }
  constexpr std::array<const char*, kAreaRanges> kRanges = {"", "map_small", "map_medium",
                                                            "map_large"};
  const bool ranged = measure_ != Measure::kClass && measure_ != Measure::kOriented;
  for (size_t range = measure_ == Measure::kKeypoints ? 2 : 1; ranged && range < kAreaRanges;
       ++range) {
    metrics[prefix + kRanges[range]] = meanOf(summarise(classes_, range, {}).precision);
  }
  std::erase_if(metrics, [](const auto& entry) { return std::isnan(entry.second); });
  return metrics;
}

Metrics Tally::metricsOf(size_t classIndex) const {
  const auto values = headlineOf(summarise(std::span(classes_).subspan(classIndex, 1), 0, {}));
  if (std::isnan(values[0])) return {};
  return {{headlineNames()[0], values[0]}, {headlineNames()[1], values[1]}};
}

Curve Tally::curve(std::optional<size_t> classIndex) const {
  const auto chosen =
      classIndex ? std::span(classes_).subspan(*classIndex, 1) : std::span(classes_);
  if (measure_ != Measure::kClass) return summarise(chosen, 0, {}).curve;
  Class pooled;
  for (const Class& of : chosen) {
    for (Entry entry : of.entries) {
      entry.outcome += static_cast<uint32_t>(pooled.outcomes.size());
      pooled.entries.push_back(entry);
    }
    pooled.outcomes.insert(pooled.outcomes.end(), of.outcomes.begin(), of.outcomes.end());
    pooled.labels.insert(pooled.labels.end(), of.labels.begin(), of.labels.end());
  }
  std::ranges::stable_sort(pooled.entries, std::greater(), &Entry::score);
  Walk walk;
  walk.run(pooled, 0, {});
  return walk.cocoCurve(0);
}

}  // namespace graft::eval
