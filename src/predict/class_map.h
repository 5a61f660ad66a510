// Semantic segmentation and matting: from a network's map to the classes of a picture's pixels.
#pragma once

#include "detect/head.h"
#include "graft/detection.h"
#include "image/mask.h"

namespace graft::predict {

/// A detection without a name for each class that occurs, in the order of the classes. `map` is one
/// image's. Scores are resized bilinearly to the picture before the best class is taken.
std::vector<Detection> decodeClassMap(const Tensor& map, const detect::Head& head,
                                      const image::Frame& frame);

}  // namespace graft::predict
