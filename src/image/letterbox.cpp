#include "image/letterbox.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "image/filter_resampler.h"
#include "image/resample.h"
#include "support/error.h"

namespace graft::image {
namespace {

// Stores rows of planar pixel values in the input's layout and type.
class RowWriter {
 public:
  RowWriter(const Tensor& input, size_t colourAxis, const Preprocess& preprocess)
      : input_(input),
        preprocess_(preprocess),
        planar_(colourAxis == 1),
        channels_(static_cast<size_t>(input.shape()[colourAxis])),
        height_(static_cast<size_t>(input.shape()[heightAxis(input.shape())])),
        width_(static_cast<size_t>(input.shape()[heightAxis(input.shape()) + 1])),
        size_(sizeOf(input.type())),
        converted_(planar_ ? 0 : width_ * size_) {}

  int width() const { return static_cast<int>(width_); }
  int height() const { return static_cast<int>(height_); }

  void write(size_t y, const std::array<float*, 3>& rgb) {
    if (channels_ == 1) {
      for (size_t x = 0; x < width_; ++x) {
        rgb[0][x] = std::rint(0.299F * rgb[0][x] + 0.587F * rgb[1][x] + 0.114F * rgb[2][x]);
      }
    }
    std::byte* const out = input_.bytes().data();
    for (size_t c = 0; c < channels_; ++c) {
      const float* pixels = rgb[preprocess_.bgr && channels_ == 3 ? 2 - c : c];
      std::byte* row = planar_ ? out + (c * height_ + y) * width_ * size_ : converted_.data();
      normalise(pixels, width_, preprocess_.mean[c], preprocess_.deviation[c], input_.type(), row);
      if (planar_) continue;
      std::byte* first = out + (y * width_ * channels_ + c) * size_;
      if (size_ == 4) interleave<4>(first);
      if (size_ == 2) interleave<2>(first);
      if (size_ == 1) interleave<1>(first);
    }
  }

 private:
  template <size_t kSize>
  void interleave(std::byte* out) const {
    for (size_t x = 0; x < width_; ++x) {
      std::memcpy(out + x * channels_ * kSize, &converted_[x * kSize], kSize);
    }
  }

  const Tensor& input_;
  const Preprocess& preprocess_;
  bool planar_;
  size_t channels_, height_, width_, size_;
  std::vector<std::byte> converted_;
};

template <class Resampler>
void writeRows(Resampler resampler, const Layout& layout, const Preprocess& preprocess,
               RowWriter& writer) {
  const size_t pitch = writer.width() + kRowSlack;
  std::vector<float> planes(3 * pitch);
  const std::array<float*, 3> rgb = {planes.data(), &planes[pitch], &planes[2 * pitch]};
  const int left = layout.x.offset;
  const int top = layout.y.offset;
  for (int y = 0; y < writer.height(); ++y) {
    const bool inside = y >= top && y < top + layout.y.resize.count;
    if (inside) resampler.row(y - top, {rgb[0] + left, rgb[1] + left, rgb[2] + left});
    for (size_t c = 0; c < 3; ++c) {
      const float pad = preprocess.pad[preprocess.bgr ? 2 - c : c];
      std::fill_n(rgb[c], left, pad);
      std::fill(rgb[c] + left + (inside ? layout.x.resize.count : 0), rgb[c] + writer.width(), pad);
    }
    writer.write(y, rgb);
  }
}

float scaleOf(const LayoutAxis& axis) { return static_cast<float>(1 / axis.resize.step); }

// Where the picture's first pixel would lie in the input.
int originOf(const LayoutAxis& axis) {
  const auto skipped =
      static_cast<int>(std::lround(static_cast<float>(axis.start) * scaleOf(axis)));
  return axis.offset - axis.resize.first - skipped;
}

}  // namespace

std::optional<size_t> colourAxis(const Shape& shape) {
  if (shape.size() != 4) return std::nullopt;
  for (const int64_t colours : {3, 1}) {
    if (shape[1] == colours) return 1;
    if (shape[3] == colours) return 3;
  }
  return std::nullopt;
}

void requirePicture(ImageView picture) {
  if (picture.pixels == nullptr || picture.width < 1 || picture.height < 1 ||
      picture.width > INT32_MAX / 4 || picture.stride < size_t{3} * picture.width) {
    throw badInput("{}x{} pixels with a stride of {} bytes are no picture", picture.width,
                   picture.height, picture.stride);
  }
}

Placement letterbox(ImageView picture, const Preprocess& preprocess, const Tensor& input,
                    std::optional<Layout> layout) {
  requirePicture(picture);
  const std::optional<size_t> axis = colourAxis(input.shape());
  const ElementType type = input.type();
  if (!axis || input.shape()[0] != 1 || input.size() == 0 || input.size() > INT32_MAX ||
      (type != ElementType::kFloat && type != ElementType::kHalf && type != ElementType::kUint8)) {
    throw badInput("a picture cannot become a {} tensor of the shape {}", nameOf(type),
                   describe(input.shape()));
  }

  RowWriter writer(input, *axis, preprocess);
  if (!layout) {
    layout = layOut({picture.height, picture.width}, preprocess, {writer.height(), writer.width()});
  }
  const LayoutAxis& x = layout->x;
  const LayoutAxis& y = layout->y;
  const ImageView part = {picture.pixels + y.start * picture.stride + size_t{3} * x.start,
                          x.resize.source, y.resize.source, picture.stride};
  if (preprocess.interpolation == Interpolation::kOpenCvLinear) {
    writeRows(LinearResampler(part, x.resize, y.resize), *layout, preprocess, writer);
  } else {
    writeRows(FilterResampler(part, x.resize, y.resize, preprocess.interpolation), *layout,
              preprocess, writer);
  }
  return {originOf(x), originOf(y), x.resize.size, y.resize.size, scaleOf(x), scaleOf(y)};
}

}  // namespace graft::image
