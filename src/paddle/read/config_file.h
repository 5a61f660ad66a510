// inference.yml and its like, which Paddle's toolkits write beside a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/preprocess.h"
#include "passes/inputs.h"
#include "passes/shape_ranges.h"
#include "passes/text_models.h"
#include "support/error.h"

namespace graft::paddle {

struct Config {
  /// A name for each class of the network, with the blanks and markers that its decoder adds.
  std::vector<std::string> labels;
  /// Whether the last axis of an output has a score for each, as in any model but a detector.
  bool scoredLabels = false;
  std::optional<image::Preprocess> preprocess;
  std::optional<passes::ImageSize> imageSize;
  passes::ShapeRanges ranges;
  std::optional<passes::TextBoxRules> textBoxes;
};

/// `file` names the text in errors.
Config parseConfig(const std::string& text, const std::string& file, Warnings& warnings);

}  // namespace graft::paddle
