#include "eval/metrics/polygons.h"

#include <algorithm>

#include "image/rectangles.h"

namespace graft::eval {

using image::Corner;

Box boundsOf(std::span<const double> points, size_t step) {
  Corner low = {points[0], points[1]};
  Corner high = low;
  for (size_t i = 0; i + 1 < points.size(); i += step) {
    low = {std::min(low[0], points[i]), std::min(low[1], points[i + 1])};
    high = {std::max(high[0], points[i]), std::max(high[1], points[i + 1])};
  }
  return {low[0], low[1], high[0] - low[0], high[1] - low[1]};
}

RotatedBox smallestRectangle(std::span<const Polygon> polygons) {
  std::vector<Corner> corners;
  for (const Polygon& polygon : polygons) {
    for (size_t i = 0; i + 1 < polygon.size(); i += 2) {
      corners.push_back({polygon[i], polygon[i + 1]});
    }
  }
  return image::smallestRectangle(std::move(corners));
}

}  // namespace graft::eval
