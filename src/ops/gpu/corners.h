// The four pixels of a bilinear sample.
#pragma once

#include "ops/common/sampling.h"
#include "ops/gpu/pack.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// Loads behind a branch would wait for each other, so a corner that is outside reads pixel 0,
/// which must exist.
class Corners {
 public:
  GRAFT_DEVICE Corners(Linear y, Linear x, int32_t width, float factor, int32_t base = 0) {
    Taps{pixels_.data(), weights_.data(), 1}.setBilinear(0, y, x, width, factor, 1, base);
  }

  template <class T>
  GRAFT_DEVICE float valueIn(const T* plane) const {
    return blend(0, [&](int i) { return static_cast<float>(plane[larger(pixels_[i], 0)]); });
  }

  /// Of a channels-last map, whose pixels lie `pitch` apart and have `count` channels left.
  template <class T, size_t kSize>
  GRAFT_DEVICE void addChannels(const T* map, int64_t pitch, int64_t count,
                                std::array<float, kSize>& sums) const {
    std::array<Pack<T, kSize>, 4> values;
    GRAFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      values[i] = Pack<T, kSize>::read(map + larger(pixels_[i], 0) * pitch, count);
    }
    GRAFT_UNROLL
    for (int c = 0; c < int{kSize}; ++c) {
      sums[c] = blend(sums[c], [&](int i) { return values[i][c]; });
    }
  }

 private:
  template <class Value>
  GRAFT_DEVICE float blend(float sum, const Value& valueOf) const {
    GRAFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float value = valueOf(i);
      sum = mulAdd(weights_[i], pixels_[i] == kOutside ? 0 : value, sum);
    }
    return sum;
  }

  std::array<int32_t, 4> pixels_;
  std::array<float, 4> weights_;
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
