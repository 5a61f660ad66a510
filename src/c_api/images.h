// The caller's pixels, as the C++ API takes them.
#pragma once

#include <span>

#include "graft/c_api.h"
#include "image/image.h"

namespace graft::c_api {

/// Throws unless each of the `count` describes pixels, and names the first that does not.
std::span<const graft_image> checkedImages(const graft_image* images, int32_t count);

/// A checked image as top-down RGB: the caller's memory if it is that already, or else `copy`.
ImageView asRgb(const graft_image& source, image::Image& copy);

}  // namespace graft::c_api
