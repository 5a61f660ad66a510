// The SIMD kernels of letterboxing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "graft/image_view.h"
#include "support/tensor.h"

namespace graft::image {

/// A bilinear resize, row by row, into one plane of floats per colour. Its fixed-point steps round
/// as those of OpenCV's INTER_LINEAR do, because quantised models react to a change of one level.
class Resampler {
 public:
  /// The kernels work in whole vectors: they may write this many floats past the end of a row.
  static constexpr size_t kSlack = 16;

  /// For each column, the byte offsets of the two pixels around it, and their weights.
  struct Columns {
    std::vector<int32_t> left, right, leftWeight, rightWeight;
  };

  Resampler(ImageView source, int width, int height);

  /// Writes the row, rounded to whole pixel values. Fastest when rows are asked for in order.
  void row(int y, const std::array<float*, 3>& rgb);

 private:
  /// A source row, resized horizontally.
  struct Cached {
    int y = -1;
    std::vector<int32_t> planes;
  };

  const int32_t* sourceRow(int y);

  ImageView source_;
  int height_;
  size_t width_;
  size_t pitch_;
  Columns columns_;
  std::array<Cached, 2> cache_;  // an even row and an odd one
  std::vector<uint8_t> lastRow_;
};

/// Stores (pixel - mean) / deviation as float32 or float16, or the pixels as they are as uint8.
/// Reads up to Resampler::kSlack floats past `count`.
void normalise(const float* pixels, size_t count, float mean, float deviation, ElementType type,
               std::byte* out);

}  // namespace graft::image
