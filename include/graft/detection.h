// What a model finds in a picture.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "graft/mask.h"

namespace graft {

struct Keypoint {
  float x, y;
  /// 1 if the model gives none.
  float score;
};

struct RotatedBox {
  float x, y, width, height;
  /// In radians, clockwise.
  float angle;
};

/// A classifier gives its five best classes, each with the whole picture as its box. Semantic
/// segmentation gives one for each class that occurs, with its mask and its pixels' mean
/// probability.
struct Detection {
  /// x1, y1, x2, y2 in pixels of the upright picture, and inside it.
  std::array<float, 4> box;
  float score;
  int classId;
  /// The class's name, or its number if the model has no names.
  std::string name;
  /// What the model's task adds, in pixels of the picture. With `rotated`, `box` is its bounds.
  std::vector<Keypoint> keypoints;
  std::optional<RotatedBox> rotated;
  std::optional<Mask> mask;
  /// For the foreground of a matting model: each pixel's opacity, row by row.
  std::vector<uint8_t> alpha{};
};

}  // namespace graft
