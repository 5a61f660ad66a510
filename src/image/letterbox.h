// From a picture to a network's input.
#pragma once

#include <optional>

#include "graft/image_view.h"
#include "image/layout.h"
#include "support/tensor.h"

namespace graft::image {

/// Which axis of a [batch, ...] tensor holds 1 or 3 colours: 1, 3, or nothing if it is no picture.
std::optional<size_t> colourAxis(const Shape& shape);

/// The axis of a picture's height. That of its width comes next.
inline size_t heightAxis(const Shape& shape) { return colourAxis(shape) == 1 ? 2 : 1; }

/// Where the picture lies in the input: input = photo * scale + offset.
struct Placement {
  int left, top, width, height;
  float scaleX, scaleY;
};

/// Throws unless it has pixels.
void requirePicture(ImageView picture);

/// Writes every element of `input`. That is one image, [1,C,H,W] or [1,H,W,C], of float32, float16
/// or uint8; uint8 gets plain pixel values. A `layout` must be for its size and that of the
/// picture.
Placement letterbox(ImageView picture, const Preprocess& preprocess, const Tensor& input,
                    std::optional<Layout> layout = {});

}  // namespace graft::image
