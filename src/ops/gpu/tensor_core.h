// NVIDIA's float16 matrix instructions, and plain loops that give each thread the same sums.
#pragma once

#include "ops/gpu/pack.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// The emulator takes CUDA's path.
constexpr bool kHasTensorCores = kThisDevice != Device::kHip;
constexpr int kWarp = 32;

/// One lane's part of a warp's kHeight x kWidth sums: two neighbours in each 8 x 8 square.
template <int kHeight, int kWidth>
struct WarpSums {
  using Pair = std::array<float, 2>;

  std::array<std::array<Pair, kWidth / 8>, kHeight / 8> pairs;

  /// Calls visit(row, column, pair).
  template <class Visit>
  GRAFT_DEVICE void forEachPair(int lane, const Visit& visit) const {
    GRAFT_UNROLL
    for (int i = 0; i < kHeight / 8; ++i) {
      GRAFT_UNROLL
      for (int j = 0; j < kWidth / 8; ++j) {
        visit(8 * i + lane / 4, 8 * j + lane % 4 * 2, pairs[i][j]);
      }
    }
  }

  /// Adds a * transposed b over 16 elements: two packs of each row, from `pack` on. The rows lie in
  /// shared memory, and all lanes of the warp call it together.
  template <class Row>
  GRAFT_DEVICE void add(int lane, const Row* a, const Row* b, int pack) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
    std::array<Squares, kWidth / 16> across;
    GRAFT_UNROLL
    for (int j = 0; j < kWidth / 16; ++j) across[j] = load(b[16 * j + lane % 16][pack + lane / 16]);
    GRAFT_UNROLL
    for (int i = 0; i < kHeight / 16; ++i) {
      const Squares down = load(a[16 * i + lane % 16][pack + lane / 16]);
      GRAFT_UNROLL
      for (int j = 0; j < kWidth / 8; ++j) {
        mma(down, across[j / 2][j % 2], across[j / 2][j % 2 + 2], pairs[2 * i][j],
            pairs[2 * i + 1][j]);
      }
    }
#else
    for (int k = 0; k < 16; ++k) {
      std::array<float, kWidth / 4> across;
      for (int j = 0; j < kWidth / 4; ++j) {
        across[j] = b[j / 2 * 8 + lane % 4 * 2 + j % 2][pack + k / 8][k % 8];
      }
      for (int i = 0; i < kHeight / 8; ++i) {
        const float down = a[8 * i + lane / 4][pack + k / 8][k % 8];
        for (int j = 0; j < kWidth / 4; ++j) {
          pairs[i][j / 2][j % 2] = mulAdd(down, across[j], pairs[i][j / 2][j % 2]);
        }
      }
    }
#endif
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
 private:
  // A lane's part of 16 rows by 16 of k: the upper and lower rows of the first eight, then the
  // rest.
  using Squares = std::array<uint32_t, 4>;

  __device__ static Squares load(const Pack<Half>& own) {
    Squares s;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(s[0]), "=r"(s[1]), "=r"(s[2]), "=r"(s[3])
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&own)))
                 : "memory");
    return s;
  }

  __device__ static void mma(const Squares& a, uint32_t b0, uint32_t b1, Pair& upper, Pair& lower) {
    asm volatile(
#if __CUDA_ARCH__ >= 800
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#else
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
#endif
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
#endif
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
