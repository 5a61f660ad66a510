#include "image/draw_text.h"

#include <algorithm>
#include <cmath>

#include "image/draw.h"

namespace graft::image {
namespace {

// At the largest size that fits between the corners.
void writeInto(Image& page, const std::vector<Point>& corners, const std::string& text,
               Font& font) {
  const Point along = {corners[1].x - corners[0].x, corners[1].y - corners[0].y};
  const float width = std::hypot(along.x, along.y);
  const float height = std::hypot(corners[3].x - corners[0].x, corners[3].y - corners[0].y);
  const auto pixels = [](float size) { return static_cast<int>(std::clamp(size, 4.0F, 512.0F)); };
  if (width < 1) return;
  TextMask mask = font.render(text, pixels(0.7F * height));
  if (static_cast<float>(mask.width) > width) {
    mask = font.render(text, pixels(0.7F * height * width / static_cast<float>(mask.width)));
  }
  const auto [left, right] = std::ranges::minmax(corners, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &Point::y);
  const float margin = (height - static_cast<float>(mask.height)) / 2;
  for (auto y = static_cast<int>(top.y); y < static_cast<int>(bottom.y); ++y) {
    for (auto x = static_cast<int>(left.x); x < static_cast<int>(right.x); ++x) {
      const float dx = static_cast<float>(x) - corners[0].x;
      const float dy = static_cast<float>(y) - corners[0].y;
      const int64_t u = std::llround((dx * along.x + dy * along.y) / width);
      const int64_t v = std::llround((dy * along.x - dx * along.y) / width - margin);
      if (u < 0 || u >= mask.width || v < 0 || v >= mask.height) continue;
      const auto grey = static_cast<uint8_t>(255 - mask.coverage[v * mask.width + u]);
      std::fill_n(page.pixel(x, y), 3, std::min(grey, *page.pixel(x, y)));
    }
  }
}

}  // namespace

Image drawText(ImageView picture, std::span<const TextLine> lines, Font& font) {
  const size_t bytes = size_t{3} * picture.width;
  Image page(int64_t{2} * picture.width, picture.height);
  for (int y = 0; y < picture.height; ++y) {
    std::copy_n(picture.pixels + y * picture.stride, bytes, page.pixel(0, y));
    std::fill_n(page.pixel(picture.width, y), bytes, 255);
  }
  std::vector<LabelledBox> outlines;
  for (const TextLine& line : lines) {
    LabelledBox& outline = outlines.emplace_back(LabelledBox{.group = 0});
    std::vector<Point> onRight;
    for (const auto& [x, y] : line.polygon) {
      outline.polygon.push_back({x, y});
      onRight.push_back({x + static_cast<float>(picture.width), y});
    }
    writeInto(page, onRight, line.text, font);
  }
  drawBoxes(page, outlines, font);
  return page;
}

}  // namespace graft::image
