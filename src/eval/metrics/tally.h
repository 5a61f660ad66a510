// The matches of all pictures so far, and the metrics that follow from them.
#pragma once

#include <map>
#include <string>

#include "eval/metrics/matching.h"

namespace graft::eval {

using Metrics = std::map<std::string, double>;
/// The precision at the recalls 0, 0.01, ... 1.
using Curve = std::array<double, 101>;

class Tally {
 public:
  Tally(Measure measure, size_t classes) : measure_(measure), classes_(classes) {}

  /// Those of the next picture.
  void add(const Matches& matches);
  /// Call it after the last add(), and before any of the rest.
  void sort();

  Measure measure() const { return measure_; }
  size_t pictures() const { return pictures_; }
  /// The names of its two main metrics, like map50_95 and map50.
  std::array<std::string, 2> headlineNames() const;

  /// Those two, with each picture counted as often as `weights` say; once if there are none. They
  /// are NaN if no label counts.
  std::array<double, 2> headline(std::span<const uint32_t> weights = {}) const;
  /// All that are defined: without small objects, there is no map_small.
  Metrics metrics() const;
  /// The two main ones; empty for a class without labels.
  Metrics metricsOf(size_t classIndex) const;

  /// At an IoU of 0.5: the mean over the classes, or that of one. For a classifier, that of its
  /// first answers, from the most confident on.
  Curve curve(std::optional<size_t> classIndex = {}) const;

 private:
  /// Most predictions match nothing. Their `outcome` is just the bits of their ranges of areas,
  /// and that of any other is kMatched plus its place in `outcomes`.
  static constexpr uint32_t kMatched = 1 << kAreaRanges;
  struct Entry {
    float score;
    uint32_t picture;
    uint32_t outcome;
  };
  struct Label {
    uint32_t picture;
    uint8_t ranges;
  };
  struct Class {
    std::vector<Entry> entries;
    std::vector<Outcome> outcomes;
    std::vector<Label> labels;
  };
  struct Summary;
  class Walk;

  Summary summarise(std::span<const Class> classes, size_t range,
                    std::span<const uint32_t> weights) const;
  std::array<double, 2> headlineOf(const Summary& summary) const;

  Measure measure_;
  std::vector<Class> classes_;
  uint32_t pictures_ = 0;
};

}  // namespace graft::eval
