// Finds the lines of text in a picture.
#pragma once

#include "graft/detection.h"
#include "ocr/network.h"

namespace graft::ocr {

inline constexpr int kUsualMaxSide = 2000;

/// The size at which a picture is searched: see docs/ocr.md.
image::Size searchSize(image::Size picture, int64_t maxSide);

class LineDetector {
 public:
  /// Takes the graph out of `loaded`. Throws unless it is a text detector.
  explicit LineDetector(load::LoadedModel& loaded, const Compile& compile = {},
                        int maxSide = kUsualMaxSide);

  const predict::Sessions& sessions() const { return network_.sessions(); }

  /// In no order. Each is at least as wide as it is high, whichever way its text runs.
  std::vector<RotatedBox> find(ImageView picture, Cores cores) const;
  /// The same for the first image of a batch that is prepared already, in its pixels.
  std::vector<RotatedBox> find(const Tensor& batch, Cores cores) const;

 private:
  std::vector<RotatedBox> search(const Tensor& batch, image::Size filled, image::Size picture,
                                 Cores cores) const;

  Network network_;
  passes::TextBoxRules rules_;
  int64_t maxSide_;
};

}  // namespace graft::ocr
