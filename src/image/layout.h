// The geometry of pre-processing: the size that a picture is resized to, and where that lies.
#pragma once

#include "image/preprocess.h"

namespace graft::image {

/// One axis of a resize, of which only a window is computed.
struct ResizeAxis {
  /// The lengths before and after.
  int source = 0;
  int size = 0;
  /// Source pixels from one resized pixel to the next, as OpenCV computes it.
  double step = 1;
  /// The window, in resized pixels.
  int first = 0;
  int count = 0;
};

struct LayoutAxis {
  /// Where the part that is resized starts in the picture.
  int start = 0;
  ResizeAxis resize;
  /// Where the window starts in the input.
  int offset = 0;
};

struct Layout {
  Size input;
  LayoutAxis x, y;
};

/// For an input of exactly this size.
Layout layOut(Size picture, const Preprocess& preprocess, Size input);
/// For a model that leaves its size open: the input follows the picture if `preprocess` says so,
/// and otherwise has the `usual` size.
Layout layOutOpen(Size picture, const Preprocess& preprocess, Size usual);

}  // namespace graft::image
