// The weights of each resizing filter, as Pillow and OpenCV compute them.
#pragma once

#include <cstdint>
#include <vector>

#include "image/layout.h"

namespace graft::image {

/// Weights are fixed-point numbers with this many bits after the point, as in Pillow.
inline constexpr int kWeightBits = 22;

/// For each pixel of a window: the consecutive source pixels that it reads, and their weights.
struct TapTable {
  struct Entry {
    int32_t first;
    int32_t count;
    /// Where its weights start.
    size_t weights;
  };

  /// Neither end of the source ranges ever moves backwards.
  std::vector<Entry> entries;
  std::vector<int32_t> weights;
};

inline bool isPillow(Interpolation interpolation) {
  return interpolation >= Interpolation::kPillowBilinear;
}

/// `shrinks` says that neither axis grows, which decides what OpenCV's `area` does.
TapTable makeTaps(const ResizeAxis& axis, Interpolation interpolation, bool shrinks);

}  // namespace graft::image
