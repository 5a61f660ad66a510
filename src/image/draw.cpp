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

void drawBoxes(Image& image, std::span<const LabelledBox> boxes, Font& font) {
  const int size = (image.width() + image.height()) / 2;
  const int line = std::max(2, size / 300);
  const int textSize = std::clamp(size / 38, 12, 256);
  const int margin = textSize / 4;

  std::vector<Label> labels;
  for (const LabelledBox& box : boxes) {
    TextMask text = font.render(box.label, textSize);
    const Rectangle area =
        findRoom(image, pixelsOf(image, box.corners), text.width + 2 * margin, text.height, labels);
    labels.push_back({area, std::move(text), colourOf(box.group)});
  }
  for (const LabelledBox& box : std::views::reverse(boxes)) {
    outline(image, pixelsOf(image, box.corners), line, colourOf(box.group));
  }
  for (const Label& label : std::views::reverse(labels)) drawLabel(image, label, margin);
}

}  // namespace graft::image
