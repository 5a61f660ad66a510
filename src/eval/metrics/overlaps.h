// How alike a prediction and a label are, from 0 to 1: IoU, OKS or ProbIoU.
#pragma once

#include "eval/metrics/matching.h"

namespace graft::eval {

/// Whether nothing is lost by missing this label.
bool isIgnored(Measure measure, const Object& label);

class Overlaps {
 public:
  Overlaps(Measure measure, const Scene& scene, std::span<const Object* const> labels,
           std::span<const Object* const> predictions);

  /// With each label.
  std::span<const double> of(size_t prediction) const {
    return std::span(values_).subspan(prediction * labels_.size(), labels_.size());
  }
  /// These sort objects into small, medium and large ones.
  double labelArea(size_t index) const;
  double predictionArea(size_t index) const;

 private:
  void compareMasks(const Scene& scene);
  void compareOriented();
  double keypointSimilarity(const Object& prediction, size_t label,
                            std::span<const double> sigmas) const;

  template <class Compare>
  void fill(const Compare& compare) {
    for (size_t row = 0; row < predictions_.size(); ++row) {
      for (size_t label = 0; label < labels_.size(); ++label) {
        values_[row * labels_.size() + label] = compare(row, label);
      }
    }
  }

  Measure measure_;
  std::span<const Object* const> labels_, predictions_;
  std::vector<double> values_;
  /// Of masks and turned boxes: those of the labels, then those of the predictions.
  std::vector<double> areas_;
};

}  // namespace graft::eval
