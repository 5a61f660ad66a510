// OpenCV's bilinear resize, and the last step of pre-processing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "graft/image_view.h"
#include "image/layout.h"
#include "support/tensor.h"

namespace graft::image {

/// The kernels work in whole vectors: they may touch this many floats past the end of a row.
inline constexpr size_t kRowSlack = 16;

/// A bilinear resize, row by row, into one plane of floats per colour. Its fixed-point steps round
/// as those of OpenCV's INTER_LINEAR do, because quantised models react to a change of one level.
class LinearResampler {
 public:
  /// For each column, the byte offsets of the two pixels around it, and their weights.
  struct Columns {
    std::vector<int32_t> left, right, leftWeight, rightWeight;
  };

  LinearResampler(ImageView source, const ResizeAxis& x, const ResizeAxis& y);

  /// Writes a row of the window, as integers. Fastest when rows are asked for in order.
  void row(int y, const std::array<float*, 3>& rgb);

 private:
  /// A source row, resized horizontally.
  struct Cached {
    int y = -1;
    std::vector<int32_t> planes;
  };

  const int32_t* sourceRow(int y);

  ImageView source_;
  ResizeAxis rows_;
  size_t width_;
  size_t pitch_;
  Columns columns_;
  std::array<Cached, 2> cache_;  // an even row and an odd one
  std::vector<uint8_t> lastRow_;
};

/// Stores (pixel - mean) / deviation as float32 or float16, or the pixels as they are as uint8.
/// Reads up to kRowSlack floats past `count`.
void normalise(const float* pixels, size_t count, float mean, float deviation, ElementType type,
               std::byte* out);

}  // namespace graft::image
