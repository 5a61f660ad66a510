#pragma once

#include <array>
#include <span>
#include <string>

#include "image/font.h"
#include "image/image.h"

namespace graft::image {

struct LabelledBox {
  std::array<float, 4> corners;
  /// Boxes of one group share a colour.
  int group;
  std::string label;
};

/// Draws boxes, most important first. Lines and text grow with the picture, and labels stay inside
/// it and, where there is room, off each other.
void drawBoxes(Image& image, std::span<const LabelledBox> boxes, Font& font);

}  // namespace graft::image
