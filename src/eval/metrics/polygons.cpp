#include "eval/metrics/polygons.h"

#include <algorithm>
#include <cmath>

namespace graft::eval {
namespace {

using Corner = std::array<double, 2>;

// Andrew's monotone chain.
std::vector<Corner> convexHull(std::vector<Corner> corners) {
  std::ranges::sort(corners);
  std::vector<Corner> hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Corner& next : corners) {
      while (hull.size() >= start + 2) {
        const Corner& a = hull[hull.size() - 2];
        const Corner& b = hull.back();
        if ((b[0] - a[0]) * (next[1] - a[1]) > (b[1] - a[1]) * (next[0] - a[0])) break;
        hull.pop_back();
      }
      hull.push_back(next);
    }
    hull.pop_back();
    std::ranges::reverse(corners);
  }
  return hull;
}

}  // namespace

Box boundsOf(std::span<const double> points, size_t step) {
  Corner low = {points[0], points[1]};
  Corner high = low;
  for (size_t i = 0; i + 1 < points.size(); i += step) {
    low = {std::min(low[0], points[i]), std::min(low[1], points[i + 1])};
    high = {std::max(high[0], points[i]), std::max(high[1], points[i + 1])};
  }
  return {low[0], low[1], high[0] - low[0], high[1] - low[1]};
}

// One side of that rectangle lies along an edge of the hull.
RotatedBox smallestRectangle(std::span<const Polygon> polygons) {
  std::vector<Corner> corners;
  for (const Polygon& polygon : polygons) {
    for (size_t i = 0; i + 1 < polygon.size(); i += 2)
      corners.push_back({polygon[i], polygon[i + 1]});
  }
  const std::vector<Corner> hull = convexHull(std::move(corners));
  RotatedBox best{};
  double least = INFINITY;
  std::vector<double> turned;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Corner& next = hull[(i + 1) % hull.size()];
    const double angle = std::atan2(next[1] - hull[i][1], next[0] - hull[i][0]);
    const double cos = std::cos(angle);
    const double sin = std::sin(angle);
    turned.clear();
    for (const auto& [x, y] : hull)
      turned.insert(turned.end(), {x * cos + y * sin, y * cos - x * sin});
    const auto [left, top, width, height] = boundsOf(turned, 2);
    if (width * height >= least) continue;
    least = width * height;
    const double u = left + width / 2;
    const double v = top + height / 2;
    best = {static_cast<float>(u * cos - v * sin), static_cast<float>(u * sin + v * cos),
            static_cast<float>(width), static_cast<float>(height), static_cast<float>(angle)};
  }
  return best;
}

}  // namespace graft::eval
