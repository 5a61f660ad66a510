#pragma once

#include <span>

#include "graft/text_line.h"
#include "image/font.h"
#include "image/image.h"

namespace graft::image {

/// The picture with an outline around each line, and on its right a white page with the text that
/// was read at the same places.
Image drawText(ImageView picture, std::span<const TextLine> lines, Font& font);

}  // namespace graft::image
