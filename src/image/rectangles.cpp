#include "image/rectangles.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace graft::image {
namespace {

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

// Adds the bilinear sample at a place where the first pixel's centre is at 0, 0.
void addSample(ImageView picture, float x, float y, std::array<float, 3>& sum) {
  x = std::clamp(x, 0.0F, static_cast<float>(picture.width - 1));
  y = std::clamp(y, 0.0F, static_cast<float>(picture.height - 1));
  const int left = std::min(static_cast<int>(x), picture.width - 1);
  const int top = std::min(static_cast<int>(y), picture.height - 1);
  const float across = x - static_cast<float>(left);
  const float down = y - static_cast<float>(top);
  const uint8_t* above = picture.pixels + top * picture.stride + size_t{3} * left;
  const uint8_t* below = top + 1 < picture.height ? above + picture.stride : above;
  const int next = left + 1 < picture.width ? 3 : 0;
  const auto along = [&](const uint8_t* at) {
    return static_cast<float>(at[0]) + across * static_cast<float>(at[next] - at[0]);
  };
  for (int c = 0; c < 3; ++c) {
    const float upper = along(above + c);
    sum[c] += upper + down * (along(below + c) - upper);
  }
}

// A reduction takes several samples for each pixel, so that thin strokes do not vanish.
int samplesFor(float step) {
  constexpr int64_t kMaxSamples = 4;
  return static_cast<int>(std::clamp<int64_t>(std::llround(step), 1, kMaxSamples));
}

}  // namespace

// One side of that rectangle lies along an edge of the hull.
RotatedBox smallestRectangle(std::vector<Corner> points) {
  if (points.empty()) return {};
  const std::vector<Corner> hull = convexHull(std::move(points));
  RotatedBox best{};
  double least = INFINITY;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Corner& next = hull[(i + 1) % hull.size()];
    const double angle = std::atan2(next[1] - hull[i][1], next[0] - hull[i][0]);
    const double cos = std::cos(angle);
    const double sin = std::sin(angle);
    Corner low = {INFINITY, INFINITY};
    Corner high = {-INFINITY, -INFINITY};
    for (const auto& [x, y] : hull) {
      const Corner point = {x * cos + y * sin, y * cos - x * sin};
      low = {std::min(low[0], point[0]), std::min(low[1], point[1])};
      high = {std::max(high[0], point[0]), std::max(high[1], point[1])};
    }
    const double width = high[0] - low[0];
    const double height = high[1] - low[1];
    if (width * height >= least) continue;
    least = width * height;
    const double u = low[0] + width / 2;
    const double v = low[1] + height / 2;
    best = {static_cast<float>(u * cos - v * sin), static_cast<float>(u * sin + v * cos),
            static_cast<float>(width), static_cast<float>(height), static_cast<float>(angle)};
  }
  return best;
}

RotatedBox turned(RotatedBox box, int quarters) {
  box.angle += static_cast<float>(quarters) * std::numbers::pi_v<float> / 2;
  if (quarters % 2 != 0) std::swap(box.width, box.height);
  return box;
}

Image cutOut(ImageView picture, const RotatedBox& box, int width, int height) {
  Image result(width, height);
  const int columns = samplesFor(box.width / static_cast<float>(width));
  const int rows = samplesFor(box.height / static_cast<float>(height));
  const float stepU = box.width / static_cast<float>(width * columns);
  const float stepV = box.height / static_cast<float>(height * rows);
  const float cos = std::cos(box.angle);
  const float sin = std::sin(box.angle);
  const float weight = 1 / static_cast<float>(columns * rows);
  for (int y = 0; y < height; ++y) {
    uint8_t* out = result.pixel(0, y);
    for (int x = 0; x < width; ++x) {
      std::array<float, 3> sum{};
      for (int row = y * rows; row < (y + 1) * rows; ++row) {
        const float v = (static_cast<float>(row) + 0.5F) * stepV - box.height / 2;
        for (int column = x * columns; column < (x + 1) * columns; ++column) {
          const float u = (static_cast<float>(column) + 0.5F) * stepU - box.width / 2;
          addSample(picture, box.x - 0.5F + u * cos - v * sin, box.y - 0.5F + u * sin + v * cos,
                    sum);
        }
      }
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative
      for (const float value : sum) *out++ = static_cast<uint8_t>(value * weight + 0.5F);
    }
  }
  return result;
}

}  // namespace graft::image
