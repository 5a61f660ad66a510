// A label or a prediction. Both have the same parts, so the metrics take one type.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graft/detection.h"

namespace graft::eval {

/// Left, top, width and height, as in COCO.
using Box = std::array<double, 4>;
/// x and y in turn.
using Polygon = std::vector<double>;

/// What an object may have beyond its box.
struct Outline {
  std::vector<Polygon> polygons;
  std::optional<Mask> mask;
  /// x, y, and a label's visibility or a prediction's score, in turn.
  std::vector<double> keypoints;
  std::optional<RotatedBox> rotated;

  bool hasPixels() const { return !polygons.empty() || mask.has_value(); }
};

struct Object {
  /// The place of its class in the data set. A prediction of any other class has -1 - its number.
  int32_t classIndex = 0;
  float score = 1;
  Box box{};
  /// As the label file gives it.
  std::optional<double> area;
  /// A prediction that matches either kind is neither right nor wrong.
  bool crowd = false;
  bool difficult = false;
  /// Null for a plain box.
  std::shared_ptr<const Outline> outline;
};

using Objects = std::vector<Object>;

}  // namespace graft::eval
