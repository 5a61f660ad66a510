// Turned rectangles in a picture.
#pragma once

#include <array>
#include <vector>

#include "graft/detection.h"
#include "image/image.h"

namespace graft::image {

using Corner = std::array<double, 2>;

/// The turned rectangle of least area around the points, like OpenCV's minAreaRect.
RotatedBox smallestRectangle(std::vector<Corner> points);

/// The same rectangle with its angle larger by some quarter turns.
RotatedBox turned(RotatedBox box, int quarters);

/// Resamples the inside of `box` to an upright picture of this size. Pixels beyond the picture's
/// edge repeat that edge.
Image cutOut(ImageView picture, const RotatedBox& box, int width, int height);

}  // namespace graft::image
