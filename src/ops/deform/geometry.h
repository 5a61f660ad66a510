#pragma once

#include <array>
#include <cstdint>

namespace graft::ops::deform {

/// Pairs are height and width.
struct Geometry {
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> dilation;
  std::array<int64_t, 2> padBefore;
  std::array<int64_t, 2> padAfter;
  int64_t groups;
  int64_t offsetGroups;
};

}  // namespace graft::ops::deform
