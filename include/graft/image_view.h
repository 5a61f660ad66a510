#pragma once

#include <cstddef>
#include <cstdint>

namespace graft {

/// A picture in the caller's memory: 8-bit RGB, top row first.
struct ImageView {
  const uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  /// Bytes from one row to the next: at least 3 * width.
  size_t stride = 0;
};

}  // namespace graft
