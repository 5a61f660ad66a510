// How a block multiplies slices of A and B in shared memory into a square tile of C.
//
// A core has the type of a Slice, which is four packs deep; stage(), which puts a pack there; Sums,
// which are those of one thread; accumulate(); and forEachRun(), which visits neighbouring sums.
#pragma once

#include "ops/gpu/pack.h"
#include "ops/gpu/tensor_core.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

constexpr int kPacksDeep = 4;

/// With float32 multiply-adds. The threads form a square, and each has groups of 4 x 4 sums.
template <class T, int kTileSide>
struct FmaCore {
  using Element = T;
  using Input = Pack<T, 4>;

  static constexpr int kTile = kTileSide;
  static constexpr int kSide = 16;
  static constexpr int kOwn = kTile / kSide;

  struct alignas(16) Four {
    std::array<float, 4> at;
  };

  // [k][row]. The last Four of a line is unused; it moves the lines to other banks.
  using Slice = std::array<std::array<Four, kTile / 4 + 1>, kPacksDeep * Input::kSize>;
  using Sums = std::array<std::array<std::array<float, 4>, kOwn / 4>, kOwn>;

  // Neighbouring threads share a row or a column, which halves their reads of shared memory.
  GRAFT_DEVICE static int rowOf(int thread) {
    return thread / 64 * 4 + thread / 16 % 2 * 2 + thread % 2;
  }
  GRAFT_DEVICE static int columnOf(int thread) { return thread / 32 % 2 * 8 + thread / 2 % 8; }

  GRAFT_DEVICE static void stage(const Input& values, int row, int pack, Slice& to) {
    GRAFT_UNROLL
    for (int i = 0; i < 4; ++i) to[pack * 4 + i][row / 4].at[row % 4] = values[i];
  }

  GRAFT_DEVICE static void accumulate(int thread, const Slice& a, const Slice& b, Sums& sums) {
    GRAFT_UNROLL
    for (int k = 0; k < kPacksDeep * Input::kSize; ++k) {
      std::array<Four, kOwn / 4> down;
      std::array<Four, kOwn / 4> across;
      GRAFT_UNROLL
      for (int i = 0; i < kOwn / 4; ++i) {
        down[i] = a[k][rowOf(thread) + i * kSide];
        across[i] = b[k][columnOf(thread) + i * kSide];
      }
      GRAFT_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        GRAFT_UNROLL
        for (int j = 0; j < kOwn; ++j) {
          float& sum = sums[i][j / 4][j % 4];
          sum = mulAdd(down[i / 4].at[i % 4], across[j / 4].at[j % 4], sum);
        }
      }
    }
  }

  template <class Visit>
  GRAFT_DEVICE static void forEachRun(int thread, const Sums& sums, const Visit& visit) {
    GRAFT_UNROLL
    for (int i = 0; i < kOwn; ++i) {
      GRAFT_UNROLL
      for (int j = 0; j < kOwn / 4; ++j) {
        visit((rowOf(thread) + i / 4 * kSide) * 4 + i % 4, (columnOf(thread) + j * kSide) * 4,
              sums[i][j]);
      }
    }
  }
};

/// With tensor cores. The warps stand in two rows of four.
template <int kTileSide>
struct TensorCore {
  using Element = Half;
  using Input = Pack<Half>;

  static constexpr int kTile = kTileSide;
  static constexpr int kHeight = kTile / 2;
  static constexpr int kWidth = kTile / 4;

  // [row][k]. The last pack of a row is unused; it moves the rows to other banks.
  using Slice = std::array<std::array<Input, kPacksDeep + 1>, kTile>;
  using Sums = WarpSums<kHeight, kWidth>;

  GRAFT_DEVICE static int topOf(int thread) { return thread / kWarp / 4 * kHeight; }
  GRAFT_DEVICE static int leftOf(int thread) { return thread / kWarp % 4 * kWidth; }

  GRAFT_DEVICE static void stage(const Input& values, int row, int pack, Slice& to) {
    to[row][pack] = values;
  }

  GRAFT_DEVICE static void accumulate(int thread, const Slice& a, const Slice& b, Sums& sums) {
    GRAFT_UNROLL
    for (int pack = 0; pack < kPacksDeep; pack += 2) {
      sums.add(thread % kWarp, &a[topOf(thread)], &b[leftOf(thread)], pack);
    }
  }

  template <class Visit>
  GRAFT_DEVICE static void forEachRun(int thread, const Sums& sums, const Visit& visit) {
    sums.forEachPair(thread % kWarp, [&](int row, int column, const std::array<float, 2>& pair) {
      visit(topOf(thread) + row, leftOf(thread) + column, pair);
    });
  }
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
