// Puts lines of similar width into one batch, so that little of it is padding.
#pragma once

#include "ocr/network.h"

namespace graft::ocr {

/// Some columns of a line that has the recogniser's height.
struct LinePiece {
  size_t line;
  int64_t offset;
  int64_t width;
};

struct LineBatch {
  /// These two include the padding.
  int64_t count;
  int64_t width;
  std::vector<LinePiece> pieces;
};

/// The widest input, and the most lines in one.
inline constexpr int64_t kMaxLineWidth = 2560;
inline constexpr int64_t kMaxLines = 16;
/// On a GPU, each input's width is a bucket of this unit.
inline constexpr int64_t kWidthBucket = 160;

/// A line that is wider than the widest input comes in pieces that overlap.
std::vector<LineBatch> batchLines(std::span<const int64_t> widths, const InputLimits& limits);

}  // namespace graft::ocr
