#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graft/image_view.h"
#include "image/image.h"
#include "image/taps.h"

namespace graft::image {

/// A separable resize with any filter but OpenCV's bilinear one, row by row, into one plane of
/// floats per colour. Pillow's filters give Pillow's pixels, and OpenCV's are within one level.
class FilterResampler {
 public:
  /// Throws if a side of the source has more than 2^20 pixels.
  FilterResampler(ImageView source, const ResizeAxis& x, const ResizeAxis& y,
                  Interpolation interpolation);

  /// Row `y` of the window, as integers. Ask for the rows in order. It may write kRowSlack floats
  /// past the end of each plane.
  void row(int y, const std::array<float*, 3>& rgb);

 private:
  void resizeBand(int top);
  int32_t* planesOf(int sourceRow) { return &ring_[sourceRow % ringRows_ * 3 * pitch_]; }

  ImageView source_;
  Image shortened_;  // the source, where its columns were resized first
  bool roundsBetween_;
  TapTable columns_, rows_;
  size_t pitch_;
  /// The latest source rows, resized horizontally. `nextRow_` is the first that is still to come.
  std::vector<int32_t> ring_;
  size_t ringRows_ = 0;
  int nextRow_ = 0;
  std::vector<uint8_t> band_;
  std::vector<int32_t> scratch_;
  std::vector<const int32_t*> pointers_;
};

/// The whole picture at another size.
Image resized(ImageView source, Size size, Interpolation interpolation);

}  // namespace graft::image
