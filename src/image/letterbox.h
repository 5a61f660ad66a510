// From a picture to a network's input.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graft/image_view.h"
#include "support/tensor.h"

namespace graft::image {

/// The picture keeps its aspect, and the rest is padded. Each value is (pixel - mean) / deviation.
struct Preprocess {
  /// Centred with the size rounded, as in Ultralytics; or top left with it truncated, as in YOLOX.
  bool centred = true;
  bool bgr = false;
  uint8_t pad = 114;
  /// In the network's channel order.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {255, 255, 255};

  bool operator==(const Preprocess&) const = default;
};

/// Which axis of a [batch, ...] tensor holds 1 or 3 colours: 1, 3, or nothing if it is no picture.
std::optional<size_t> colourAxis(const Shape& shape);

/// The axis of a picture's height. That of its width comes next.
inline size_t heightAxis(const Shape& shape) { return colourAxis(shape) == 1 ? 2 : 1; }

/// Where the picture lies in the input: input = photo * scale + offset.
struct Placement {
  int left, top, width, height;
  float scaleX, scaleY;
};

/// Resizes bilinearly, to the same pixels as OpenCV, and writes every element of `input`. That is
/// one image, [1,C,H,W] or [1,H,W,C], of float32, float16 or uint8; uint8 gets plain pixel values.
Placement letterbox(ImageView picture, const Preprocess& preprocess, const Tensor& input);

}  // namespace graft::image
