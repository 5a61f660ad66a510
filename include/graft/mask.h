#pragma once

#include <cstdint>
#include <vector>

namespace graft {

/// The pixels of an object, in COCO's run-length code: going down each column from the left, the
/// runs are in turn outside and inside the object, and the first is outside.
struct Mask {
  int width = 0;
  int height = 0;
  std::vector<uint32_t> runs;
};

}  // namespace graft
