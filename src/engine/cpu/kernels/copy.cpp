#include "engine/cpu/kernels/copy.h"

#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/loop_nest.h"
#include "engine/cpu/kernels/map.h"
#include "engine/cpu/kernels/prefetch.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"
#include "ops/common/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Interleaves two or three planes, as for a channel shuffle or a picture. The last vector overlaps
// the one before.
void weave(Rows planes, int64_t channels, int64_t count, float* pixels) {
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    const auto plane = [&](int64_t c) HWY_ATTR { return FullVector::load(planes.from(c, i).data); };
    if (channels == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), kFloats, pixels + 2 * i);
    } else {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kFloats, pixels + 3 * i);
    }
  }
}

void unweave(const float* pixels, int64_t channels, int64_t count, Rows planes) {
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    std::array<Vec, 3> v;
    if (channels == 2) {
      hn::LoadInterleaved2(kFloats, pixels + 2 * i, v[0], v[1]);
    } else {
      hn::LoadInterleaved3(kFloats, pixels + 3 * i, v[0], v[1], v[2]);
      FullVector::store(v[2], planes.from(2, i).data);
    }
    FullVector::store(v[0], planes.from(0, i).data);
    FullVector::store(v[1], planes.from(1, i).data);
  }
}

// Writes one vector to each of four rows.
template <class D>
HWY_INLINE void transposeTile(D d, Rows from, Rows to) {
  std::array<hn::Vec<D>, 4> four;
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 4; ++i) {
    four[i] = ops::HWY_NAMESPACE::loadBlocks(d, from.data + i * from.stride, from.stride);
  }
  ops::HWY_NAMESPACE::transposeBlocks(d, four[0], four[1], four[2], four[3]);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 4; ++i) hn::StoreU(four[i], d, to.data + i * to.stride);
}

// Transposes squares of one cache line by one cache line, since the rows of either side may
// conflict in L1. For the same reason a vector has at most eight lanes. The last tiles overlap
// those before.
//
// There are more streams than the hardware prefetcher follows, so it can prefetch the next block,
// which is `ahead` bytes further.
template <size_t kMaxLanes, bool kFetches>
HWY_FLATTEN void transposeInSquares(Rows from, Rows to, int64_t rows, int64_t length,
                                    std::array<uintptr_t, 2> ahead) {
  const hn::CappedTag<float, kMaxLanes> d;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(d));
  const auto square = [&](int64_t top, int64_t left) HWY_ATTR {
    const int64_t bottom = std::min(top + kLineFloats, rows);
    for (int64_t next = left; next < std::min(left + kLineFloats, length); next += kWidth) {
      const int64_t column = std::min(next, length - kWidth);
      const float* in = from.data + column * from.stride;
      float* out = to.data + column;
      if constexpr (kFetches) {
        HWY_UNROLL(8)
        for (int64_t i = 0; i < kWidth; ++i) {
          prefetchL2(reinterpret_cast<uintptr_t>(in + top + i * from.stride) + ahead[1]);
        }
        const int64_t first = top + next - left;
        const auto written = reinterpret_cast<uintptr_t>(out + left - column) + ahead[0];
        for (int64_t row = first; row < std::min(first + kWidth, bottom); ++row) {
          prefetchL2(written + 4 * row * to.stride);
        }
      }
      const auto tile = [&](int64_t row) HWY_ATTR {
        transposeTile(d, {const_cast<float*>(in) + row, from.stride},
                      {out + row * to.stride, to.stride});
      };
      int64_t row = top;
      for (; row + 4 <= bottom; row += 4) tile(row);
      if (row < bottom) tile(bottom - 4);
    }
  };
  if (std::abs(from.stride) > std::abs(to.stride)) {
    for (int64_t left = 0; left < length; left += kLineFloats) {
      for (int64_t top = 0; top < rows; top += kLineFloats) square(top, left);
    }
  } else {
    for (int64_t top = 0; top < rows; top += kLineFloats) {
      for (int64_t left = 0; left < length; left += kLineFloats) square(top, left);
    }
  }
}

void transpose(Rows from, Rows to, int64_t rows, int64_t length, const LoopNest::Block& next) {
  if (length < 8) return transposeInSquares<4, false>(from, to, rows, length, {});
  if (next.rows == 0 || std::min(rows, length) <= kLineFloats) {
    return transposeInSquares<8, false>(from, to, rows, length, {});
  }
  const auto bytes = [](const void* a, const void* b) {
    return reinterpret_cast<uintptr_t>(b) - reinterpret_cast<uintptr_t>(a);
  };
  transposeInSquares<8, true>(from, to, rows, length,
                              {bytes(to.data, next.at[0]), bytes(from.data, next.at[1])});
}

void copyBlock(const LoopNest& nest, const LoopNest::Block& block, const LoopNest::Block& next) {
  const LoopNest::FloatPointers at = LoopNest::floats(block.at);
  const int64_t rows = block.rows;
  const int64_t length = block.length;
  const int64_t toRow = nest.strides[0][-2];
  const int64_t toStep = nest.strides[0][-1];
  const int64_t fromRow = nest.strides[1][-2];
  const int64_t fromStep = nest.strides[1][-1];
  if (toStep == 1 && (fromStep == 1 || fromStep == 0)) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = at[1] + row * fromRow;
      forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
        lanes.store(fromStep == 1 ? lanes.load(from + i) : splat(*from), at[0] + row * toRow + i);
      });
    }
    return;
  }
  if (toStep == 1 && fromRow == 1) {
    const Rows from{at[1], fromStep};
    const Rows to{at[0], toRow};
    if (rows >= 4 && length >= 4) return transpose(from, to, rows, length, next);
    if (toRow == length && length > 1 && rows >= kLanes) return weave(from, length, rows, to.data);
    if (fromStep == rows && length >= kLanes) return unweave(from.data, rows, length, to);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      at[0][row * toRow + i * toStep] = at[1][row * fromRow + i * fromStep];
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

// If the source is dense along another axis, the blocks are transposed. They span the shorter side
// if they can, so that one tensor is accessed sequentially.
void copy(std::span<const Tensor> tensors, const Threads& threads) {
  if (isByte(tensors[0].type) && tensors[0].type == tensors[1].type) {
    return copyBytes({}, tensors, threads);
  }
  if (tensors[0].type != kFloat32 || tensors[1].type != kFloat32) return cast(tensors, threads);
  constexpr int64_t kBlock = 4096;
  LoopNest nest(tensors);
  const Dims& source = nest.strides[1];
  const int64_t dense = std::ranges::find(source, 1) - source.begin();
  int64_t floats = kBlock;
  int64_t longest = kBlock;
  if (source[-1] != 1 && source[-1] != 0 && dense < source.rank() && nest.dims[dense] > 1) {
    nest.makeRows(dense);
    const int64_t narrow = std::min({nest.dims[-2], nest.dims[-1], int64_t{256}});
    const int64_t wide = std::clamp<int64_t>(kBlock / narrow / kLineFloats, 4, 32) * kLineFloats;
    longest = nest.dims[-1] > nest.dims[-2] ? wide : narrow;
    floats = std::max(kBlock, narrow * wide);
  } else {
    // A block of a few short rows takes longer to find than to copy.
    int64_t axis = nest.dims.rank() - 2;
    while (axis >= 0 && nest.dims[axis] < 8) --axis;
    if (axis >= 0 && nest.dims[-2] * nest.dims[-1] < 256) nest.makeRows(axis);
  }
  const bool large = nest.dims.count() > prefetchThresholdFloats();
  nest.forBlocks(floats, longest, threads,
                 [&](const LoopNest::Block& block, const LoopNest::Block& next) {
                   GRAFT_SIMD_DISPATCH(copyBlock)(nest, block, large ? next : LoopNest::Block());
                 });
}

}  // namespace graft::engine::cpu
#endif
