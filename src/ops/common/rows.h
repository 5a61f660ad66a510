// Bilinear samples of data that is channels-last already.
#pragma once

#include "ops/common/sampling.h"

namespace graft::ops {

/// Channel c of pixel p is at data[p * pitch + c].
struct PixelRows {
  const float* data;
  int64_t pitch;
  /// At least 1.
  int64_t channels;
};

/// out[i * outPitch + c] is the sum of the samples i * samples to (i + 1) * samples - 1.
void sumRows(const PixelRows& rows, const Taps& taps, int64_t points, int64_t samples, float* out,
             int64_t outPitch);

}  // namespace graft::ops
