// Which way the lines of a page run, and in which order they are read.
#pragma once

#include <span>
#include <vector>

#include "graft/detection.h"

namespace graft::ocr {

/// Turns each box so that its width runs as its text is likely to: along its longer sides, and the
/// same way as the other lines. A short word, or a single character, follows the page. Returns the
/// page's angle, which points rightwards or else downwards; the page may still be upside down.
float alignLines(std::span<RotatedBox> boxes);

/// The numbers of the boxes: row by row down a page at this angle, and along each row.
std::vector<size_t> readingOrder(std::span<const RotatedBox> boxes, float pageAngle);

}  // namespace graft::ocr
