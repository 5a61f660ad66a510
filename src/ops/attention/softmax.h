#pragma once

#include <cstdint>

namespace graft::ops::attention {

/// out = softmax(scores * scale + mask). `mask` may be null. A NaN makes the whole row NaN.
void softmax(const float* scores, float scale, const float* mask, int64_t count, float* out);

}  // namespace graft::ops::attention
