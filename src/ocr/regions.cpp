#include "ocr/regions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "image/draw.h"
#include "image/rectangles.h"

namespace graft::ocr {
namespace {

// Pixels of text side by side, from `begin` to before `end`.
struct PixelRun {
  int y, begin, end;
};

std::vector<PixelRun> runsAbove(const ProbabilityMap& map, float threshold) {
  std::vector<PixelRun> runs;
  const auto isText = [threshold](float value) { return value > threshold; };
  for (int y = 0; y < map.height; ++y) {
    const float* row = map.values + y * map.pitch;
    const float* last = row + map.width;
    for (const float* at = row; (at = std::find_if(at, last, isText)) != last;) {
      const float* end = std::find_if_not(at, last, isText);
      runs.push_back({y, static_cast<int>(at - row), static_cast<int>(end - row)});
      at = end;
    }
  }
  return runs;
}

// The corners of each region's runs. A gap of one pixel parts no region, as after PaddleOCR's
// dilation by 2x2.
std::vector<std::vector<image::Corner>> joinRuns(std::span<const PixelRun> runs) {
  std::vector<size_t> parents(runs.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto rootOf = [&](size_t i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  };
  std::array<size_t, 3> firsts{};  // the first run that may touch, in this row and the two above
  for (size_t i = 0; i < runs.size(); ++i) {
    const PixelRun& run = runs[i];
    for (int up = 0; up < 3; ++up) {
      size_t& first = firsts[up];
      while (first < i &&
             std::pair(runs[first].y, runs[first].end) < std::pair(run.y - up, run.begin - 1)) {
        ++first;
      }
      for (size_t j = first; j < i && runs[j].y == run.y - up && runs[j].begin <= run.end + 1;
           ++j) {
        parents[rootOf(i)] = rootOf(j);
      }
    }
  }
  std::vector<std::vector<image::Corner>> regions(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const double y : {runs[i].y, runs[i].y + 1}) {
      for (const double x : {runs[i].begin, runs[i].end}) regions[rootOf(i)].push_back({x, y});
    }
  }
  std::erase_if(regions, [](const auto& corners) { return corners.empty(); });
  return regions;
}

// Of the pixels whose centres lie in the box.
float meanInside(const ProbabilityMap& map, const RotatedBox& box) {
  const std::vector<image::Point> corners = image::cornersOf(box);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &image::Point::y);
  const auto pixel = [](float place, int size) {
    return static_cast<int>(std::clamp(std::ceil(place - 0.5F), 0.0F, static_cast<float>(size)));
  };
  double sum = 0;
  int64_t count = 0;
  for (int y = pixel(top.y, map.height); y < pixel(bottom.y, map.height); ++y) {
    const float centre = static_cast<float>(y) + 0.5F;
    float left = INFINITY;
    float right = -INFINITY;
    for (size_t i = 0; i < corners.size(); ++i) {
      const image::Point& a = corners[i];
      const image::Point& b = corners[(i + 1) % corners.size()];
      if ((a.y <= centre) == (b.y <= centre)) continue;
      const float x = std::lerp(a.x, b.x, (centre - a.y) / (b.y - a.y));
      left = std::min(left, x);
      right = std::max(right, x);
    }
    const float* row = map.values + y * map.pitch;
    const int begin = pixel(left, map.width);
    const int end = std::max(begin, pixel(right, map.width));
    sum += std::reduce(row + begin, row + end);
    count += end - begin;
  }
  return count == 0 ? 0 : static_cast<float>(sum / static_cast<double>(count));
}

// The two scales differ a little, so the box follows its longer sides.
RotatedBox scaledBy(RotatedBox box, float scaleX, float scaleY) {
  if (box.height > box.width) box = image::turned(box, 1);
  const float x = std::cos(box.angle) * scaleX;
  const float y = std::sin(box.angle) * scaleY;
  const float stretch = std::hypot(x, y);
  return {box.x * scaleX, box.y * scaleY, box.width * stretch,
          box.height * scaleX * scaleY / stretch, std::atan2(y, x)};
}

}  // namespace

std::vector<RotatedBox> findRegions(const ProbabilityMap& map, const passes::TextBoxRules& rules,
                                    image::Size picture) {
  constexpr float kMinSide = 3;
  std::vector<RotatedBox> boxes;
  for (std::vector<image::Corner>& region : joinRuns(runsAbove(map, rules.threshold))) {
    RotatedBox box = image::smallestRectangle(std::move(region));
    if (std::min(box.width, box.height) < kMinSide ||
        !(meanInside(map, box) >= rules.boxThreshold)) {
      continue;
    }
    const float growth = rules.unclipRatio * box.width * box.height / (box.width + box.height);
    box.width += growth;
    box.height += growth;
    boxes.push_back(scaledBy(box, static_cast<float>(picture.width) / static_cast<float>(map.width),
                             static_cast<float>(picture.height) / static_cast<float>(map.height)));
  }
  return boxes;
}

}  // namespace graft::ocr
