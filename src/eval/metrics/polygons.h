#pragma once

#include <span>

#include "eval/object.h"

namespace graft::eval {

/// Of the points that start at every `step`-th number. There is at least one.
Box boundsOf(std::span<const double> points, size_t step);

/// The turned rectangle of least area around all corners, like OpenCV's minAreaRect.
RotatedBox smallestRectangle(std::span<const Polygon> polygons);

}  // namespace graft::eval
