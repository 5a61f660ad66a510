#include "image/draw.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace graft::image {
namespace {

using Colour = std::array<uint8_t, 3>;

struct Rectangle {
  int left, top, right, bottom;

  bool meets(const Rectangle& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

// Hues a golden angle apart, so that neighbouring classes never look alike.
Colour colourOf(int group) {
  const double hue = std::fmod(0.58 + std::abs(static_cast<double>(group)) * 0.381966, 1.0) * 6;
  const auto channel = [&](double offset) {
    const double k = std::fmod(offset + hue, 6.0);
    return static_cast<uint8_t>(245 - 225 * std::clamp(std::min(k, 4 - k), 0.0, 1.0));
  };
  return {channel(5), channel(3), channel(1)};
}

void fill(Image& image, const Rectangle& area, const Colour& colour) {
  for (int y = std::max(area.top, 0); y < std::min(area.bottom, image.height()); ++y) {
    for (int x = std::max(area.left, 0); x < std::min(area.right, image.width()); ++x) {
      std::ranges::copy(colour, image.pixel(x, y));
    }
  }
}

void outline(Image& image, const Rectangle& box, int line, const Colour& colour) {
  fill(image, {box.left, box.top, box.right, box.top + line}, colour);
  fill(image, {box.left, box.bottom - line, box.right, box.bottom}, colour);
  fill(image, {box.left, box.top, box.left + line, box.bottom}, colour);
  fill(image, {box.right - line, box.top, box.right, box.bottom}, colour);
}

Rectangle pixelsOf(const Image& image, const std::array<float, 4>& corners) {
  const auto snap = [](float value, int limit) {
    return value > 0 ? static_cast<int>(std::lround(std::min(value, static_cast<float>(limit))))
                     : 0;
  };
  return {snap(corners[0], image.width()), snap(corners[1], image.height()),
          snap(corners[2], image.width()), snap(corners[3], image.height())};
}

void blend(uint8_t* pixel, const Colour& colour, int alpha) {
  for (int c = 0; c < 3; ++c) {
    pixel[c] = static_cast<uint8_t>((colour[c] * alpha + pixel[c] * (255 - alpha)) / 255);
  }
}

// A smooth line with round ends; with both ends in one place, a dot.
void stroke(Image& image, Point from, Point to, float radius, const Colour& colour) {
  const float dx = to.x - from.x;
  const float dy = to.y - from.y;
  if (!std::isfinite(dx * dx + dy * dy)) return;
  const float reach = radius + 1;
  const auto [top, bottom] = std::minmax(from.y, to.y);
  const Rectangle rows = pixelsOf(image, {0, top - reach, 0, bottom + reach});
  for (int y = rows.top; y < rows.bottom; ++y) {
    const float v = static_cast<float>(y) + 0.5F - from.y;
    const auto xAt = [&](float offset, float flat) {
      return from.x + dx * (std::abs(dy) < 1e-3F ? flat : std::clamp(offset / dy, 0.0F, 1.0F));
    };
    const auto [left, right] = std::minmax({xAt(v - reach, 0), xAt(v + reach, 1)});
    const Rectangle columns = pixelsOf(image, {left - reach, 0, right + reach, 0});
    for (int x = columns.left; x < columns.right; ++x) {
      const float u = static_cast<float>(x) + 0.5F - from.x;
      const float along = std::clamp((u * dx + v * dy) / (dx * dx + dy * dy + 1e-6F), 0.0F, 1.0F);
      const float cover = radius + 0.5F - std::hypot(u - along * dx, v - along * dy);
      if (cover > 0) {
        blend(image.pixel(x, y), colour, static_cast<int>(255 * std::min(cover, 1.0F)));
      }
    }
  }
}

void drawMask(Image& image, const Mask& mask, const Colour& colour) {
  constexpr int kAlpha = 110;
  if (mask.width != image.width() || mask.height != image.height()) return;
  uint32_t place = 0;
  const auto height = static_cast<uint32_t>(mask.height);
  for (size_t run = 0; run < mask.runs.size(); place += mask.runs[run++]) {
    for (uint32_t i = place; run % 2 == 1 && i < place + mask.runs[run]; ++i) {
      blend(image.pixel(static_cast<int>(i / height), static_cast<int>(i % height)), colour,
            kAlpha);
    }
  }
}

void drawKeypoints(Image& image, std::span<const std::optional<Point>> points, int line,
                   const Colour& colour) {
  constexpr size_t kCocoPoints = 17;
  constexpr std::array<std::pair<size_t, size_t>, 16> kLimbs = {{{0, 1},
                                                                 {0, 2},
                                                                 {1, 3},
                                                                 {2, 4},
                                                                 {5, 6},
                                                                 {5, 7},
                                                                 {7, 9},
                                                                 {6, 8},
                                                                 {8, 10},
                                                                 {5, 11},
                                                                 {6, 12},
                                                                 {11, 12},
                                                                 {11, 13},
                                                                 {13, 15},
                                                                 {12, 14},
                                                                 {14, 16}}};
  const auto width = static_cast<float>(line);
  for (const auto& [a, b] :
       std::span(kLimbs).first(points.size() == kCocoPoints ? kLimbs.size() : 0)) {
    const std::optional<Point> from = points[a];
    const std::optional<Point> to = points[b];
    if (from && to) stroke(image, *from, *to, width / 2, colour);
  }
  int number = 0;
  for (const std::optional<Point>& point : points) {
    ++number;
    if (point) stroke(image, *point, *point, 1.5F * width, colourOf(number));
  }
}

struct Label {
  Rectangle area;
  TextMask text;
  Colour colour;
};

// Above the box if that is free, else inside its top, below it, or inside its bottom.
Rectangle findRoom(const Image& image, const Rectangle& box, int width, int height,
                   const std::vector<Label>& placed) {
  const int left = std::max(0, std::min(box.left, image.width() - width));
  const auto at = [&](int top) { return Rectangle{left, top, left + width, top + height}; };
  for (const int top : {box.top - height, box.top, box.bottom, box.bottom - height}) {
    const auto taken = [&](const Label& label) { return label.area.meets(at(top)); };
    if (top >= 0 && top + height <= image.height() && std::ranges::none_of(placed, taken)) {
      return at(top);
    }
  }
  return at(std::max(0, box.top - height));
}

void drawLabel(Image& image, const Label& label, int margin) {
  const Colour& paper = label.colour;
  fill(image, label.area, paper);
  const int ink = 299 * paper[0] + 587 * paper[1] + 114 * paper[2] > 140'000 ? 0 : 255;
  const int left = label.area.left + margin;
  for (int y = 0; y < std::min(label.text.height, image.height() - label.area.top); ++y) {
    for (int x = 0; x < std::min(label.text.width, image.width() - left); ++x) {
      const int alpha = label.text.coverage[static_cast<size_t>(y) * label.text.width + x];
      uint8_t* pixel = image.pixel(left + x, label.area.top + y);
      for (int c = 0; c < 3; ++c) {
        pixel[c] = static_cast<uint8_t>((ink * alpha + paper[c] * (255 - alpha)) / 255);
      }
    }
  }
}

}  // namespace

std::vector<Point> cornersOf(const RotatedBox& box) {
  const float cos = std::cos(box.angle);
  const float sin = std::sin(box.angle);
  std::vector<Point> corners;
  for (const auto& [along, across] :
       {std::pair{-0.5F, -0.5F}, {0.5F, -0.5F}, {0.5F, 0.5F}, {-0.5F, 0.5F}}) {
    const float u = along * box.width;
    const float v = across * box.height;
    corners.push_back({box.x + u * cos - v * sin, box.y + u * sin + v * cos});
  }
  return corners;
}

void drawBoxes(Image& image, std::span<const LabelledBox> boxes, Font& font) {
  const int size = (image.width() + image.height()) / 2;
  const int line = std::max(2, size / 300);
  const int textSize = std::clamp(size / 38, 12, 256);
  const int margin = textSize / 4;

  std::vector<Label> labels;
  for (const LabelledBox& box : boxes) {
    if (box.label.empty()) continue;
    TextMask text = font.render(box.label, textSize);
    const Rectangle area =
        findRoom(image, pixelsOf(image, box.corners), text.width + 2 * margin, text.height, labels);
    labels.push_back({area, std::move(text), colourOf(box.group)});
  }
  for (const LabelledBox& box : std::views::reverse(boxes)) {
    if (box.mask != nullptr) drawMask(image, *box.mask, colourOf(box.group));
  }
  for (const LabelledBox& box : std::views::reverse(boxes)) {
    const Colour colour = colourOf(box.group);
    if (box.outlined && box.polygon.empty()) {
      outline(image, pixelsOf(image, box.corners), line, colour);
    }
    for (size_t i = 0; i < box.polygon.size(); ++i) {
      stroke(image, box.polygon[i], box.polygon[(i + 1) % box.polygon.size()],
             static_cast<float>(line) / 2, colour);
    }
    drawKeypoints(image, box.keypoints, line, colour);
  }
  for (const Label& label : std::views::reverse(labels)) drawLabel(image, label, margin);
}

}  // namespace graft::image
