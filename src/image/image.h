#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graft/image_view.h"

namespace graft::image {

/// The most pixels that an image file may have.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// 8-bit RGB, rows top to bottom without gaps.
class Image {
 public:
  Image() = default;
  /// Black. Throws if it has no pixels or more than kMaxPixels.
  Image(int64_t width, int64_t height);

  int width() const { return width_; }
  int height() const { return height_; }
  uint8_t* pixel(int x, int y) {
    return pixels_.data() + (static_cast<size_t>(y) * width_ + x) * 3;
  }
  ImageView view() const { return {pixels_.data(), width_, height_, size_t{3} * width_}; }

 private:
  int width_ = 0;
  int height_ = 0;
  std::vector<uint8_t> pixels_;
};

/// Turns and mirrors a picture as its EXIF orientation (1 to 8) asks.
Image upright(Image image, int orientation);

}  // namespace graft::image
