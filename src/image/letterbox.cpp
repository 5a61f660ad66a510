#include "image/letterbox.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "image/resample.h"
#include "support/error.h"

namespace graft::image {
namespace {

ImageView middleOf(ImageView picture, float fraction, int width, int height) {
  const double scale = fraction * std::min(static_cast<double>(picture.width) / width,
                                           static_cast<double>(picture.height) / height);
  const int w = std::clamp(static_cast<int>(std::lround(width * scale)), 1, picture.width);
  const int h = std::clamp(static_cast<int>(std::lround(height * scale)), 1, picture.height);
  return {picture.pixels + (picture.height - h) / 2 * picture.stride +
              size_t{3} * ((picture.width - w) / 2),
          w, h, picture.stride};
}

Placement place(ImageView picture, Fit how, int width, int height) {
  const bool centred = how == Fit::kCentre;
  const double scale = std::min(static_cast<double>(width) / picture.width,
                                static_cast<double>(height) / picture.height);
  const auto fit = [&](int size, int limit) {
    if (how == Fit::kStretch || how == Fit::kCrop) return limit;
    const double exact = size * scale;
    return std::clamp(static_cast<int>(centred ? std::nearbyint(exact) : exact), 1, limit);
  };
  const int w = fit(picture.width, width);
  const int h = fit(picture.height, height);
  return {centred ? (width - w) / 2 : 0,
          centred ? (height - h) / 2 : 0,
          w,
          h,
          static_cast<float>(w) / static_cast<float>(picture.width),
          static_cast<float>(h) / static_cast<float>(picture.height)};
}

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

}  // namespace

std::optional<size_t> colourAxis(const Shape& shape) {
  if (shape.size() != 4) return std::nullopt;
  for (const int64_t colours : {3, 1}) {
    if (shape[1] == colours) return 1;
    if (shape[3] == colours) return 3;
  }
  return std::nullopt;
}

Placement letterbox(ImageView picture, const Preprocess& preprocess, const Tensor& input) {
  if (picture.pixels == nullptr || picture.width < 1 || picture.height < 1 ||
      picture.width > INT32_MAX / 4 || picture.stride < size_t{3} * picture.width) {
    throw badInput("{}x{} pixels with a stride of {} bytes are no picture", picture.width,
                   picture.height, picture.stride);
  }
  const std::optional<size_t> axis = colourAxis(input.shape());
  const ElementType type = input.type();
  if (!axis || input.shape()[0] != 1 || input.size() == 0 || input.size() > INT32_MAX ||
      (type != ElementType::kFloat && type != ElementType::kHalf && type != ElementType::kUint8)) {
    throw badInput("a picture cannot become a {} tensor of the shape {}", nameOf(type),
                   describe(input.shape()));
  }

  RowWriter writer(input, *axis, preprocess);
  const ImageView whole = picture;
  if (preprocess.fit == Fit::kCrop) {
    picture = middleOf(whole, preprocess.crop, writer.width(), writer.height());
  }
  Placement at = place(picture, preprocess.fit, writer.width(), writer.height());
  Resampler resampler(picture, at.width, at.height);
  const size_t pitch = writer.width() + Resampler::kSlack;
  std::vector<float> planes(3 * pitch, preprocess.pad);
  const std::array<float*, 3> rgb = {planes.data(), &planes[pitch], &planes[2 * pitch]};
  for (int y = 0; y < writer.height(); ++y) {
    const bool inside = y >= at.top && y < at.top + at.height;
    if (inside) resampler.row(y - at.top, {rgb[0] + at.left, rgb[1] + at.left, rgb[2] + at.left});
    for (float* plane : rgb) {
      std::fill(plane + (inside ? at.left + at.width : 0), plane + writer.width(), preprocess.pad);
    }
    writer.write(y, rgb);
  }
  const auto cutOff = [](int size, int kept, float scale) {
    const int margin = (size - kept) / 2;
    return static_cast<int>(std::lround(static_cast<float>(margin) * scale));
  };
  at.left -= cutOff(whole.width, picture.width, at.scaleX);
  at.top -= cutOff(whole.height, picture.height, at.scaleY);
  return at;
}

}  // namespace graft::image
