#pragma once

#include <cstdint>

namespace graft::ops::tensor {

struct Moments {
  float mean;
  /// Biased.
  float variance;
};

/// Accurate for any length, and where the mean is large beside the spread.
Moments momentsOf(const float* data, int64_t count);

}  // namespace graft::ops::tensor
