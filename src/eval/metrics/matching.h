// Decides for each prediction in one picture whether it is right.
#pragma once

#include <span>

#include "eval/object.h"

namespace graft::eval {

/// What is compared. The first three follow pycocotools, and oriented boxes Ultralytics.
enum class Measure : uint8_t { kBox, kMask, kKeypoints, kOriented, kClass };

/// The IoU thresholds 0.5, 0.55, ... 0.95. A classifier has two instead: top-1 and top-5.
inline constexpr size_t kThresholds = 10;
inline constexpr uint16_t kAllThresholds = (1 << kThresholds) - 1;
/// Objects of any area; and small, medium and large ones.
inline constexpr size_t kAreaRanges = 4;

/// For each range of areas, a bit for each threshold. A prediction with neither bit is ignored.
struct Outcome {
  std::array<uint16_t, kAreaRanges> truePositive{};
  std::array<uint16_t, kAreaRanges> falsePositive{};
};

struct Matches {
  struct Prediction {
    int32_t classIndex;
    float score;
    Outcome outcome;
  };
  struct Label {
    int32_t classIndex;
    /// A bit for each range of areas in which it must be found.
    uint8_t ranges;
  };

  /// Within a class, best first. For a classifier there is one, under the label's class.
  std::vector<Prediction> predictions;
  std::vector<Label> labels;
  /// Roughly the number of missed and false objects. It only ranks pictures.
  float errors = 0;
};

struct Scene {
  /// In pixels.
  std::span<const Object> labels;
  int width = 0;
  int height = 0;
  /// The tolerance of each keypoint; empty for the usual ones.
  std::span<const double> sigmas;
};

/// Predictions of a score that a user would be shown.
inline constexpr float kVisibleScore = 0.25F;

/// All objects have the parts that `measure` compares.
Matches match(Measure measure, const Scene& scene, std::span<const Object> predictions);

}  // namespace graft::eval
