// DBNet's post-processing: from a map of the probability of text to a rectangle around each line.
#pragma once

#include <span>
#include <vector>

#include "graft/detection.h"
#include "passes/text_models.h"

namespace graft::ocr {

struct ProbabilityMap {
  const float* values;
  int width;
  int height;
  /// From one row to the next.
  size_t pitch;
};

/// In the pixels of a picture of which the map covers the whole. Their order has no meaning.
std::vector<RotatedBox> findRegions(const ProbabilityMap& map, const passes::TextBoxRules& rules,
                                    image::Size picture);

}  // namespace graft::ocr
