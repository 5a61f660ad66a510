// From a picture to a network's input.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graft/image_view.h"
#include "support/tensor.h"

namespace graft::image {

/// How a picture of any shape fills the input.
enum class Fit : uint8_t {
  kCentre,   ///< whole, with its size rounded and the rest padded, as in Ultralytics
  kTopLeft,  ///< the same with its size truncated, as in YOLOX
  kStretch,
  kCrop,  ///< its middle, as for a classifier
};

/// Each value of the input is (pixel - mean) / deviation.
struct Preprocess {
  Fit fit = Fit::kCentre;
  /// The fraction of the largest possible crop that is taken.
  float crop = 1;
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
