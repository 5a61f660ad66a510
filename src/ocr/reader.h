// From a picture to its text: detection, direction, recognition and reading order.
#pragma once

#include "graft/text_line.h"
#include "ocr/direction_classifier.h"
#include "ocr/line_detector.h"
#include "ocr/recogniser.h"

namespace graft::ocr {

struct Reader {
  /// The lines in reading order. Without a recogniser they have no text, and a score of 1.
  std::vector<TextLine> read(ImageView picture, Cores cores) const;
  /// The same for these lines, in place of those that a detector finds.
  std::vector<TextLine> read(ImageView picture, std::vector<RotatedBox> boxes, Cores cores) const;

  /// Each may be null.
  std::shared_ptr<const LineDetector> detector;
  std::shared_ptr<const Recogniser> recogniser;
  std::shared_ptr<const DirectionClassifier> classifier{};
  float confidence = 0.5F;
};

/// Inside the picture.
decltype(TextLine::polygon) polygonOf(const RotatedBox& box, image::Size picture);

}  // namespace graft::ocr
