// Works on masks in their run-length code.
#pragma once

#include <array>
#include <span>

#include "graft/mask.h"

namespace graft::image {

/// The first pixel of a run inside an object, and the one after its last, counted down each column.
using MaskRun = std::array<uint32_t, 2>;

std::vector<MaskRun> runsOf(const Mask& mask);
/// The runs may come in any order, and may overlap.
Mask maskFrom(std::vector<MaskRun> runs, int width, int height);
/// The mask of a part of a picture, in the whole of that.
Mask placedIn(const Mask& part, int left, int top, int width, int height);

/// One polygon along the edges of the pixels. Holes and separate parts hang on it by lines without
/// width. Empty for an empty mask.
std::vector<std::array<int, 2>> outlineOf(const Mask& mask);

}  // namespace graft::image
