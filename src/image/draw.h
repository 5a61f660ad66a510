#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graft/detection.h"
#include "image/font.h"
#include "image/image.h"

namespace graft::image {

struct Point {
  float x, y;
};

std::vector<Point> cornersOf(const RotatedBox& box);

struct LabelledBox {
  std::array<float, 4> corners;
  /// Boxes of one group share a colour.
  int group;
  std::string label;
  /// If there are any, these corners of a turned box are drawn in place of the upright one.
  std::vector<Point> polygon;
  /// Those that are not visible are unset. 17 of them are joined as COCO's skeleton.
  std::vector<std::optional<Point>> keypoints;
  const Mask* mask = nullptr;
  bool outlined = true;
};

/// Draws boxes, most important first. Lines and text grow with the picture, and labels stay inside
/// it and, where there is room, off each other.
void drawBoxes(Image& image, std::span<const LabelledBox> boxes, Font& font);

}  // namespace graft::image
