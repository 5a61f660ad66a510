#include "ocr/page_layout.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "image/rectangles.h"

namespace graft::ocr {
namespace {

constexpr float kPi = std::numbers::pi_v<float>;

// The median of the lines' angles, by their length. A line's angle counts up to half a turn.
float pageAngleOf(std::span<const RotatedBox> boxes) {
  const auto weightOf = [](const RotatedBox& box) {
    return std::max(box.width - 1.5F * box.height, 0.0F);
  };
  float x = 0;
  float y = 0;
  float total = 0;
  for (const RotatedBox& box : boxes) {
    x += weightOf(box) * std::cos(2 * box.angle);
    y += weightOf(box) * std::sin(2 * box.angle);
    total += weightOf(box);
  }
  if (total == 0) return 0;
  const float mean = std::atan2(y, x) / 2;
  std::vector<std::pair<float, float>> deviations;
  for (const RotatedBox& box : boxes) {
    deviations.emplace_back(std::remainder(box.angle - mean, kPi), weightOf(box));
  }
  std::ranges::sort(deviations);
  auto median = deviations.begin();
  for (float below = median->second; below < total / 2 && median + 1 != deviations.end();) {
    below += (++median)->second;
  }
  // From 45 degrees upwards, to 45 degrees beyond downwards.
  return std::remainder(mean + median->first - kPi / 4, kPi) + kPi / 4;
}

}  // namespace

float alignLines(std::span<RotatedBox> boxes) {
  constexpr float kShortWord = 2.5F;
  for (RotatedBox& box : boxes) box = image::turned(box, box.height > box.width ? 1 : 0);
  const float page = pageAngleOf(boxes);
  for (RotatedBox& box : boxes) {
    const float offset = box.angle - page;
    box = image::turned(box, box.width < kShortWord * box.height
                                 ? -static_cast<int>(std::lround(offset / (kPi / 2)))
                                 : -2 * static_cast<int>(std::lround(offset / kPi - 0.25F)));
  }
  return page;
}

std::vector<size_t> readingOrder(std::span<const RotatedBox> boxes, float pageAngle) {
  const float cos = std::cos(pageAngle);
  const float sin = std::sin(pageAngle);
  const auto along = [&](size_t i) { return boxes[i].x * cos + boxes[i].y * sin; };
  const auto down = [&](size_t i) { return boxes[i].y * cos - boxes[i].x * sin; };
  std::vector<size_t> order(boxes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, down);
  for (auto row = order.begin(); row != order.end();) {
    // A row ends at a box that is clearly lower than the last, or that lies below one of its own.
    const auto endsRow = [&](auto next) {
      const RotatedBox& box = boxes[*next];
      const size_t last = *(next - 1);
      return down(*next) - down(last) > std::min(box.height, boxes[last].height) / 2 ||
             std::any_of(row, next, [&](size_t other) {
               return std::abs(along(other) - along(*next)) <
                      std::max(box.width, boxes[other].width) / 2;
             });
    };
    auto end = row + 1;
    while (end != order.end() && !endsRow(end)) ++end;
    std::ranges::stable_sort(row, end, {}, along);
    row = end;
  }
  return order;
}

}  // namespace graft::ocr
