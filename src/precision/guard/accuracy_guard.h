// Holds versions of a model to --max-drop.
#pragma once

#include "precision/guard/task_metric.h"

namespace graft::precision {

class AccuracyGuard {
 public:
  /// Against the model as it is now, in which it stores the kind of head. With `calibrates`, half
  /// of the samples are left for that. Throws if there is too little to tell.
  AccuracyGuard(load::LoadedModel& loaded, const passes::Samples& samples,
                const AccuracyOptions& options, bool calibrates);

  std::span<const size_t> calibrationSamples() const { return split_.calibration; }
  /// Otherwise any version holds, and none is run.
  bool measures() const { return metric_ != nullptr; }

  bool holds(const graph::Model& version);
  /// Of the last version that was measured; and of the last that held.
  const AccuracyReport& last() const { return last_; }
  const std::optional<AccuracyReport>& accepted() const { return accepted_; }

  Error refusal(std::string_view precision, const AccuracyReport& unguarded) const;

 private:
  SampleSplit split_;
  std::unique_ptr<TaskMetric> metric_;
  AccuracyReport last_;
  std::optional<AccuracyReport> accepted_;
};

/// Throws for a --max-drop out of range, or beside a tolerance.
void checkAccuracyOptions(const AccuracyOptions& options, std::optional<double> tolerance);

/// For Verification::unchecked.
inline constexpr const char* kUnguardedNote =
    "the accuracy, because --max-drop 1 turns the guard off";

}  // namespace graft::precision
