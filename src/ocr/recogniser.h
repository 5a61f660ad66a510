// Reads lines of text.
#pragma once

#include "graft/detection.h"
#include "ocr/ctc.h"
#include "ocr/network.h"

namespace graft::ocr {

class Recogniser {
 public:
  /// Takes the graph out of `loaded`. Throws unless it is a text recogniser. `dictionary` is empty
  /// for the model's own; without a value, none is needed and read() may not be called.
  Recogniser(load::LoadedModel& loaded, const std::optional<std::filesystem::path>& dictionary,
             const Compile& compile = {});

  int64_t classes() const { return classes_; }

  /// The text of each box runs along its width.
  std::vector<Reading> read(ImageView picture, std::span<const RotatedBox> boxes,
                            Cores cores) const;
  /// For each image of a batch that is prepared already.
  std::vector<CtcSteps> classify(const Tensor& batch, Cores cores) const;

 private:
  Network network_;
  int64_t height_ = 0;
  int64_t classes_ = 0;
  detect::Names characters_;
};

/// The columns that a line has at this height.
int64_t widthAt(const RotatedBox& box, int64_t height);

/// `width` of those columns, from `offset` on.
image::Image cutLine(ImageView picture, const RotatedBox& box, int64_t height, int64_t offset,
                     int64_t width);

}  // namespace graft::ocr
