#pragma once

#include <array>
#include <span>

#include "graft/mask.h"
#include "image/letterbox.h"
#include "support/tensor.h"

namespace graft::image {

/// Where a picture lies in a network's input, and the sizes of both.
struct Frame {
  Placement placement;
  int width, height;
  int inputWidth, inputHeight;
};

/// The pixels of a box (in the picture's pixels) at which the weighted sum of `prototypes`, resized
/// bilinearly, is above 0. They are float32 [1,weights,h,w], and cover the network's input.
Mask makeMask(const Tensor& prototypes, std::span<const float> weights,
              const std::array<float, 4>& box, const Frame& frame);

}  // namespace graft::image
