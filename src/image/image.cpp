#include "image/image.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace graft::image {

Image::Image(int64_t width, int64_t height)
    : width_(static_cast<int>(width)), height_(static_cast<int>(height)) {
  if (width < 1 || height < 1 || width > kMaxPixels / height) {
    throw badInput("it has {}x{} pixels; the limit is {} million", width, height,
                   kMaxPixels / 1000000);
  }
  pixels_.resize(static_cast<size_t>(width * height * 3));
}

Image upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool mirrorX = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirrorY = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image result =
      transposed ? Image(image.height(), image.width()) : Image(image.width(), image.height());
  constexpr int kBand = 64;  // columns at a time, so that a transposition reads from the cache
  for (int left = 0; left < result.width(); left += kBand) {
    const int right = std::min(left + kBand, result.width());
    for (int y = 0; y < result.height(); ++y) {
      for (int x = left; x < right; ++x) {
        const int u = transposed ? y : x;
        const int v = transposed ? x : y;
        std::memcpy(
            result.pixel(x, y),
            image.pixel(mirrorX ? image.width() - 1 - u : u, mirrorY ? image.height() - 1 - v : v),
            3);
      }
    }
  }
  return result;
}

}  // namespace graft::image
