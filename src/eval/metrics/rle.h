// Masks as runs of pixels, counted down each column from the left, as in COCO.
#pragma once

#include <span>
#include <string_view>

#include "eval/object.h"

namespace graft::eval {

class Region {
 public:
  /// Its mask, or the pixels that pycocotools gives its polygons in a picture of this size. Throws
  /// if the mask has another size.
  Region(const Outline& outline, int width, int height);

  double area() const { return area_; }
  double sharedWith(const Region& other) const;
  Mask toMask(int width, int height) const;

 private:
  /// The first pixel of each run, and the one after its last.
  std::vector<std::array<uint32_t, 2>> runs_;
  double area_ = 0;
};

Box boundsOf(const Mask& mask);

/// The runs that COCO packs into a text. Throws if that is damaged.
std::vector<uint32_t> decompressRuns(std::string_view text);
std::string compressRuns(std::span<const uint32_t> runs);

}  // namespace graft::eval
