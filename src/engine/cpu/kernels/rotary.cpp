#include "engine/cpu/kernels/rotary.h"

#include "support/simd.h"

namespace graft::engine::cpu {
namespace {

template <bool kInterleaved>
void rotateHead(const float* x, const float* cosines, const float* sines, int64_t pairs,
                float* to) {
  simd::forEach(pairs, [=](int64_t i) {
    const int64_t real = kInterleaved ? 2 * i : i;
    const int64_t imaginary = real + (kInterleaved ? 1 : pairs);
    to[real] = x[real] * cosines[i] - x[imaginary] * sines[i];
    to[imaginary] = x[real] * sines[i] + x[imaginary] * cosines[i];
  });
}

}  // namespace

void rotate(bool interleaved, std::span<const Tensor> tensors, const Threads& threads) {
  const Dims& dims = tensors[0].dims;
  const int64_t pairs = tensors[2].dims[3];
  threads.split(dims[0] * dims[1], dims[2] * (dims[3] / 4 + 10), [&](int64_t first, int64_t last) {
    for (int64_t token = first; token < last; ++token) {
      const auto start = [&](const Tensor& t) {
        return t.floats() + token / dims[1] * t.strides[0] + token % dims[1] * t.strides[1];
      };
      const std::array at = {start(tensors[0]), start(tensors[1]), start(tensors[2]),
                             start(tensors[3])};
      for (int64_t head = 0; head < dims[2]; ++head) {
        float* to = at[0] + head * tensors[0].strides[2];
        const float* x = at[1] + head * tensors[1].strides[2];
        (interleaved ? rotateHead<true> : rotateHead<false>)(x, at[2], at[3], pairs, to);
        std::copy(x + 2 * pairs, x + dims[3], to + 2 * pairs);
      }
    }
  });
}

}  // namespace graft::engine::cpu
