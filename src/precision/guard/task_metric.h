// What a version of a model loses at its task. docs/int8.md explains each measure.
#pragma once

#include <memory>

#include "graft/precision.h"
#include "load/loaded_model.h"

namespace graft::precision {

class TaskMetric {
 public:
  virtual ~TaskMetric() = default;

  /// The version has the inputs and outputs of the model that the metric was made for.
  virtual AccuracyReport measure(const graph::Model& version) = 0;
};

/// Which samples a guard without labels scores on, and which are left to calibrate on.
struct SampleSplit {
  std::vector<size_t> heldOut;
  std::vector<size_t> calibration;
};

inline double maxDropOf(const AccuracyOptions& options) { return options.maxDrop.value_or(0.01); }

/// These hold versions against the model as it is now, and throw if there is too little to tell.
std::unique_ptr<TaskMetric> labelledMetric(load::LoadedModel& loaded,
                                           const AccuracyOptions& options);
std::unique_ptr<TaskMetric> unlabelledMetric(load::LoadedModel& loaded,
                                             const passes::Samples& samples,
                                             std::vector<size_t> indices,
                                             const AccuracyOptions& options);
/// For a model of OCR, with labels or without.
std::unique_ptr<TaskMetric> textMetric(const load::LoadedModel& loaded, passes::TextRole role,
                                       const passes::Samples& samples, std::vector<size_t> indices,
                                       const AccuracyOptions& options);

}  // namespace graft::precision
