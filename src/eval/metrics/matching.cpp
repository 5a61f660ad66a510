#include "eval/metrics/matching.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "eval/metrics/overlaps.h"

namespace graft::eval {
namespace {

using ObjectList = std::vector<const Object*>;

// The same numbers as NumPy's linspace gives.
double thresholdAt(size_t index) {
  return index + 1 == kThresholds ? 0.95 : static_cast<double>(index) * ((0.95 - 0.5) / 9) + 0.5;
}

uint8_t rangesOf(double area) {
  constexpr double kSmall = 32 * 32;
  constexpr double kMedium = 96 * 96;
  return 1 | (area <= kSmall ? 2 : 0) | (area >= kSmall && area <= kMedium ? 4 : 0) |
         (area >= kMedium ? 8 : 0);
}

// The labels and the predictions of one class.
class ClassMatcher {
 public:
  ClassMatcher(Measure measure, const Scene& scene, Matches& matches)
      : measure_(measure), scene_(scene), matches_(matches) {}

  void add(std::span<const Object* const> labels, std::span<const Object* const> predictions) {
    const Overlaps overlaps(measure_, scene_, labels, predictions);
    const size_t firstLabel = matches_.labels.size();
    for (size_t i = 0; i < labels.size(); ++i) {
      const uint8_t ranges = isIgnored(measure_, *labels[i]) ? 0 : rangesOf(overlaps.labelArea(i));
      matches_.labels.push_back({labels[i]->classIndex, ranges});
    }
    taken_.assign(labels.size(), {});
    for (size_t i = 0; i < predictions.size(); ++i) {
      const std::span<const double> row = overlaps.of(i);
      Outcome outcome;
      const uint8_t ranges = rangesOf(overlaps.predictionArea(i));
      for (size_t range = 0; range < kAreaRanges; ++range) {
        outcome.falsePositive[range] = (ranges >> range & 1) != 0 ? kAllThresholds : 0;
      }
      if (std::ranges::any_of(row, [](double overlap) { return overlap >= 0.5; })) {
        settle(row, labels, std::span(matches_.labels).subspan(firstLabel), outcome);
      }
      matches_.predictions.push_back({predictions[i]->classIndex, predictions[i]->score, outcome});
    }
  }

 private:
  void settle(std::span<const double> row, std::span<const Object* const> labels,
              std::span<const Matches::Label> counted, Outcome& outcome) {
    for (size_t range = 0; range < kAreaRanges; ++range) {
      const auto counts = [&](size_t label) { return (counted[label].ranges >> range & 1) != 0; };
      for (size_t threshold = 0; threshold < kThresholds; ++threshold) {
        const auto bit = static_cast<uint16_t>(1 << threshold);
        const auto isFree = [&](size_t label) {
          return (taken_[label][range] & bit) == 0 || labels[label]->crowd ||
                 labels[label]->difficult;
        };
        const std::optional<size_t> label =
            measure_ == Measure::kOriented
                ? nearestIfFree(row, thresholdAt(threshold), isFree)
                : nearestFree(row, thresholdAt(threshold), isFree, counts);
        if (!label) continue;
        taken_[*label][range] |= bit;
        outcome.falsePositive[range] &= ~bit;
        if (counts(*label)) outcome.truePositive[range] |= bit;
      }
    }
  }

  // COCO: any label that counts comes before an ignored one, and of equals the last wins.
  template <class IsFree, class Counts>
  static std::optional<size_t> nearestFree(std::span<const double> row, double threshold,
                                           const IsFree& isFree, const Counts& counts) {
    std::optional<size_t> best;
    for (size_t label = 0; label < row.size(); ++label) {
      if (!(row[label] >= threshold) || !isFree(label)) continue;
      if (!best || std::pair(counts(label), row[label]) >= std::pair(counts(*best), row[*best])) {
        best = label;
      }
    }
    return best;
  }

  // Ultralytics: a prediction gets no second choice.
  template <class IsFree>
  static std::optional<size_t> nearestIfFree(std::span<const double> row, double threshold,
                                             const IsFree& isFree) {
    const size_t label = std::ranges::max_element(row) - row.begin();
    return row[label] >= threshold && isFree(label) ? std::optional(label) : std::nullopt;
  }

  Measure measure_;
  const Scene& scene_;
  Matches& matches_;
  std::vector<std::array<uint16_t, kAreaRanges>> taken_;
};

// By class; within one, best first, and otherwise in the given order.
ObjectList byClass(std::span<const Object> objects) {
  ObjectList list;
  list.reserve(objects.size());
  for (const Object& object : objects) {
    if (object.classIndex >= 0) list.push_back(&object);
  }
  std::ranges::sort(
      list, {}, [](const Object* one) { return std::tuple(one->classIndex, -one->score, one); });
  return list;
}

std::span<const Object* const> takeClass(std::span<const Object* const>& rest, int32_t classIndex) {
  size_t count = 0;
  while (count < rest.size() && rest[count]->classIndex == classIndex) ++count;
  return std::exchange(rest, rest.subspan(count)).first(count);
}

float softErrors(const Matches& matches) {
  auto errors = static_cast<float>(std::ranges::count_if(
      matches.labels, [](const Matches::Label& one) { return one.ranges != 0; }));
  for (const auto& [classIndex, score, outcome] : matches.predictions) {
    if (score < kVisibleScore) continue;
    const int balance =
        std::popcount(outcome.falsePositive[0]) - std::popcount(outcome.truePositive[0]);
    errors += score * static_cast<float>(balance) / kThresholds;
  }
  return errors;
}

Matches matchClass(const Object& label, std::span<const Object> best) {
  const auto found = std::ranges::find(best, label.classIndex, &Object::classIndex);
  const bool among = found != best.end();
  const bool first = among && found == best.begin();
  Outcome outcome;
  outcome.truePositive[0] = (first ? 1 : 0) | (among ? 2 : 0);
  outcome.falsePositive[0] = outcome.truePositive[0] ^ 3;
  return {{{label.classIndex, best.empty() ? 0 : best[0].score, outcome}},
          {{label.classIndex, 1}},
          (first ? 1.0F : 2.0F) - (among ? found->score : 0)};
}

}  // namespace

Matches match(Measure measure, const Scene& scene, std::span<const Object> predictions) {
  if (measure == Measure::kClass) return matchClass(scene.labels[0], predictions);
  // COCO's limits on the predictions of one class in one picture.
  size_t limit = measure == Measure::kKeypoints ? 20 : 100;
  if (measure == Measure::kOriented) limit = SIZE_MAX;

  const ObjectList allLabels = byClass(scene.labels);
  const ObjectList allPredictions = byClass(predictions);
  std::span<const Object* const> labels = allLabels;
  std::span<const Object* const> found = allPredictions;
  Matches matches;
  matches.predictions.reserve(found.size());
  ClassMatcher matcher(measure, scene, matches);
  while (!labels.empty() || !found.empty()) {
    const int32_t next = std::min(labels.empty() ? INT32_MAX : labels[0]->classIndex,
                                  found.empty() ? INT32_MAX : found[0]->classIndex);
    const auto ofClass = takeClass(found, next);
    matcher.add(takeClass(labels, next), ofClass.first(std::min(limit, ofClass.size())));
  }
  matches.errors = softErrors(matches);
  return matches;
}

}  // namespace graft::eval
