// Tells whether lines of text are upside down.
#pragma once

#include "graft/detection.h"
#include "ocr/network.h"

namespace graft::ocr {

class DirectionClassifier {
 public:
  /// Takes the graph out of `loaded`. Throws unless it has two classes: 0 and 180 degrees.
  DirectionClassifier(load::LoadedModel& loaded, const Compile& compile);

  /// The probability of that, for each box.
  std::vector<float> upsideDown(ImageView picture, std::span<const RotatedBox> boxes,
                                Cores cores) const;

 private:
  Network network_;
  BatchSize size_{};
};

}  // namespace graft::ocr
