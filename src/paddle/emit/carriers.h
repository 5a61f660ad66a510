// Paddle computes with more element types than ONNX Runtime has kernels for.
#pragma once

#include <string_view>

#include "support/tensor.h"

namespace graft::paddle {

/// The type in which the op computes on elements of `type`: that type itself if ONNX Runtime 1.17
/// has a kernel for it, or else the nearest for which it has one.
ElementType carrierOf(std::string_view op, ElementType type);

}  // namespace graft::paddle
