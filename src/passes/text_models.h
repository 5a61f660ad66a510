// Tells PP-OCR's networks by their last layers, and has the settings that they are trained with.
#pragma once

#include <cstdint>

#include "image/preprocess.h"

namespace graft::graph {
class Model;
}

namespace graft::passes {

enum class TextRole : uint8_t {
  kNone,
  kDetector,    ///< DBNet: a map of the probability of text, from two transposed convolutions
  kRecogniser,  ///< CTC: for each step along a line, the probability of each character
};

/// "detector" or "recogniser"; empty for none.
std::string_view roleName(TextRole role);

/// It looks into engines.
TextRole textRoleOf(const graph::Model& model);

inline constexpr image::Size kTextLineSize = {48, 320};
/// A detector's picture is enlarged until its shorter side has this length.
inline constexpr int64_t kTextPageSide = 736;

/// Direction classifiers have that of recognisers.
image::Preprocess textPreprocess(TextRole role);

/// How a detector's map becomes boxes. The names are PaddleOCR's.
struct TextBoxRules {
  /// A pixel above this is text.
  float threshold = 0.3F;
  /// The least mean probability inside a box.
  float boxThreshold = 0.5F;
  /// A box grows on all sides by this times its area over its perimeter.
  float unclipRatio = 1.6F;

  bool isValid() const {
    return threshold >= 0 && threshold < 1 && boxThreshold >= 0 && boxThreshold <= 1 &&
           unclipRatio >= 0 && unclipRatio <= 100;
  }
};

}  // namespace graft::passes
