// A picture that is much larger than the network is searched in overlapping tiles, and as a whole.
#pragma once

#include <vector>

#include "graft/detection.h"
#include "image/preprocess.h"

namespace graft::predict {

struct Window {
  int left, top, width, height;
};

/// The whole picture; and unless that fits into one, tiles of this side that overlap by a quarter
/// or more. `side` may be 0.
std::vector<Window> windowsOf(image::Size picture, int side);

/// From the detections in each of those windows, in its own pixels. An object that several windows
/// see, whole or in parts, is reported once. Best first.
std::vector<Detection> mergeWindows(const std::vector<Window>& windows,
                                    std::vector<std::vector<Detection>> found);

}  // namespace graft::predict
