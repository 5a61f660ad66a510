// The int8 microkernels of 64-bit Arm. Each tile keeps 24 of the 32 registers for its sums.
#include "engine/cpu/kernels/int8/gemm.h"

#ifdef __aarch64__
#include <cstring>

#include "support/simd.h"

#include "engine/cpu/kernels/int8/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using Dot = Int8Config::Dot;

// Two steps of a row of A, in the lower half.
HWY_INLINE int8x8_t twoSteps(const uint8_t* a, int row) {
  return vld1_s8(reinterpret_cast<const int8_t*>(a) + row * kSlotBytes);
}

// Calls multiply(left(i), right(j), i, j) for all pairs. The shorter list stays in registers while
// the other one passes, two at a time.
template <int kLefts, int kRights, class Left, class Right, class Multiply>
HWY_INLINE void outerProduct(const Left& left, const Right& right, const Multiply& multiply) {
  if constexpr (kLefts > kRights) {
    outerProduct<kRights, kLefts>(right, left,
                                  [&](auto y, auto x, int j, int i) { multiply(x, y, i, j); });
  } else {
    std::array<decltype(left(0)), kLefts> held;
    HWY_UNROLL(24)
    for (int i = 0; i < kLefts; ++i) held[i] = left(i);
    std::array<decltype(right(0)), 2> passing;
    HWY_UNROLL(24)
    for (int j = 0; j < kRights; ++j) {
      if (j % 2 == 0) passing = {right(j), right(std::min(j + 1, kRights - 1))};
      HWY_UNROLL(24)
      for (int i = 0; i < kLefts; ++i) multiply(held[i], passing[j % 2], i, j);
    }
  }
}

// Each tile has the sums of kRows x kVectors. add() takes kSteps of K, and total() gives a vector.
template <int kRows, int kVectors>
class SmullTile {
 public:
  static constexpr int kSteps = 1;

  HWY_INLINE explicit SmullTile(const int32_t* initial) {
    HWY_UNROLL(12)
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums_[i] = Accumulator<Dot::kNeon>::from(hn::LoadU(kInts, initial + i % kVectors * kLanes));
    }
  }

  HWY_INLINE void add(const uint8_t* a, const int32_t* b) {
    outerProduct<kRows, kVectors>(
        [&](int r) {
          int32_t word = 0;
          std::memcpy(&word, a + r * kSlotBytes, sizeof word);
          return hn::Set(kInts, word);
        },
        [&](int v) { return hn::Load(kInts, b + v * kLanes); },
        [&](Ints x, Ints weights, int r, int v) { sums_[r * kVectors + v].add(x, weights); });
  }

  HWY_INLINE Ints total(int r, int v) const { return sums_[r * kVectors + v].total(); }

 private:
  std::array<Accumulator<Dot::kNeon>, kRows * kVectors> sums_;
};

template <int kRows, int kVectors>
class SdotTile {
 public:
  static constexpr int kSteps = 2;

  HWY_INLINE explicit SdotTile(const int32_t* initial) {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums_[i] = hn::LoadU(kInts, initial + i % kVectors * kLanes);
    }
  }

  HWY_INLINE void add(const uint8_t* a, const int32_t* b) {
    outerProduct<kRows, kSteps * kVectors>([&](int r) { return twoSteps(a, r); },
                                           [&](int i) { return hn::Load(kInts, b + i * kLanes); },
                                           [&](int8x8_t x, Ints weights, int r, int i) {
                                             Ints& sum = sums_[r * kVectors + i % kVectors];
                                             sum = i < kVectors ? dotLane<0>(sum, x, weights)
                                                                : dotLane<1>(sum, x, weights);
                                           });
  }

  HWY_INLINE Ints total(int r, int v) const { return sums_[r * kVectors + v]; }

 private:
  template <int kLane>
  static HWY_INLINE Ints dotLane(Ints sum, int8x8_t x, Ints weights) {
    asm volatile(GRAFT_ARM_INT8 "sdot %0.4s, %1.16b, %2.4b[%c3]"
                 : "+w"(sum.raw)
                 : "w"(weights.raw), "w"(x), "i"(kLane));
    return sum;
  }

  std::array<Ints, kRows * kVectors> sums_;
};

// An accumulator has two rows of two columns. B holds two steps of two columns in each vector.
template <int kRows, int kVectors>
class MmlaTile {
 public:
  static constexpr int kSteps = 2;

  HWY_INLINE explicit MmlaTile(const int32_t* initial) {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int32x2_t columns = vld1_s32(initial + i % kPairs * 2);
      sums_[i] = Ints(vcombine_s32(columns, columns));
    }
  }

  HWY_INLINE void add(const uint8_t* a, const int32_t* b) {
    outerProduct<kRows / 2, kPairs>(
        [&](int r) {
          int8x16_t rows;
          asm volatile("zip1 %0.2d, %1.2d, %2.2d"
                       : "=w"(rows)
                       : "w"(twoSteps(a, 2 * r)), "w"(twoSteps(a, 2 * r + 1)));
          return rows;
        },
        [&](int pair) { return hn::Load(kInts, b + pair * kLanes); },
        [&](int8x16_t rows, Ints weights, int r, int pair) {
          int32x4_t sum = sums_[r * kPairs + pair].raw;
          asm volatile(GRAFT_ARM_INT8 "usmmla %0.4s, %1.16b, %2.16b"
                       : "+w"(sum)
                       : "w"(rows), "w"(weights.raw));
          sums_[r * kPairs + pair] = Ints(sum);
        });
  }

  HWY_INLINE Ints total(int r, int v) const {
    const Ints left = sums_[r / 2 * kPairs + 2 * v];
    const Ints right = sums_[r / 2 * kPairs + 2 * v + 1];
    return r % 2 == 0 ? hn::ConcatLowerLower(kInts, right, left)
                      : hn::ConcatUpperUpper(kInts, right, left);
  }

 private:
  static_assert(kRows % 2 == 0);
  static constexpr int kPairs = 2 * kVectors;

  std::array<Ints, kRows * kVectors> sums_;
};

template <template <int, int> class Tile, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void microkernel(const Int8GemmArgs& p, int64_t row) {
  constexpr int kSteps = Tile<kRows, kVectors>::kSteps;
  Tile<kRows, kVectors> tile(p.initial);
  const uint8_t* a = opaque(p.a + row * kSlotBytes);
  const auto* b = reinterpret_cast<const int32_t*>(p.b);
  PrefetchCursor ahead = *p.ahead;
  const int32_t* offset = p.offsets.data();
  for (const int32_t* end = offset + p.offsets.size(); offset != end; offset += kSteps) {
    ahead.fetch(1, kSteps);
    tile.add(opaque(a + *offset), b);
    b += kSteps * kVectors * kLanes;
  }
  p.ahead->address = ahead.address;
  int32_t* c = p.c + row * kVectors * kLanes;
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::Store(tile.total(i / kVectors, i % kVectors), kInts, c + i * kLanes);
  }
}

// The last tile is smaller if that will do, in multiples of kUnit rows.
template <template <int, int> class Tile, int kRows, int kVectors, int kUnit>
void runPanel(const Int8GemmArgs& p) {
  constexpr int kLow = (kRows / 3 + kUnit - 1) / kUnit * kUnit;
  constexpr int kMiddle = 2 * kLow;
  int64_t row = 0;
  for (; p.m - row > kMiddle; row += kRows) microkernel<Tile, kRows, kVectors>(p, row);
  if (p.m - row > kLow) return microkernel<Tile, kMiddle, kVectors>(p, row);
  if (p.m > row) microkernel<Tile, kLow, kVectors>(p, row);
}

// A whole tile has kArea vectors of results.
template <template <int, int> class Tile, int kArea, int kUnit = 1>
void runWith(const Int8GemmArgs& p) {
  if (p.vectors == 4) return runPanel<Tile, kArea / 4, 4, kUnit>(p);
  if (p.vectors == 3) return runPanel<Tile, kArea / 3, 3, kUnit>(p);
  if (p.vectors == 2) return runPanel<Tile, kArea / 2, 2, kUnit>(p);
  runPanel<Tile, kArea, 1, kUnit>(p);
}

void runGemm(const Int8GemmArgs& p, Dot kind) {
  if (kind == Dot::kI8mm) return runWith<MmlaTile, 24, 2>(p);
  kind == Dot::kSdot ? runWith<SdotTile, 24>(p) : runWith<SmullTile, 12>(p);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace graft::engine::cpu {

void int8GemmOnNeon(const Int8GemmArgs& args, Int8Config::Dot dot) {
  HWY_NAMESPACE::runGemm(args, dot);
}

}  // namespace graft::engine::cpu
#endif
