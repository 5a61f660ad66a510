#include "engine/cpu/kernels/int8/gemm.h"

#include <cstring>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

template <int64_t kKR, int64_t kMR, int64_t kVectors>
HWY_NOINLINE void microkernel(const Int8GemmArgs& p, int64_t row) {
  std::array<Ints, kMR * kVectors> sums;
  HWY_UNROLL(24)
  for (int64_t i = 0; i < kMR * kVectors; ++i) {
    sums[i] = hn::LoadU(kInts, p.initial + i % kVectors * kLanes);
  }
  const uint8_t* first = p.a + row * kSlotBytes;
  const auto* b = reinterpret_cast<const int32_t*>(p.b);
  PrefetchCursor ahead = *p.ahead;
  for (const int32_t offset : p.offsets) {
    const uint8_t* a = first + offset;
    std::array<Ints, kVectors> weights;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) weights[v] = hn::Load(kInts, b + v * kLanes);
    b += kVectors * kLanes;
    ahead.fetch();
    HWY_UNROLL(24)
    for (int64_t r = 0; r < kMR; ++r) {
      int32_t word = 0;
      std::memcpy(&word, a + r * kSlotBytes, sizeof word);
      const Ints x = hn::Set(kInts, word);
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kVectors; ++v) {
        Ints sum = dot<kKR>(sums[r * kVectors + v], x, weights[v]);
#if HWY_ARCH_ARM_A64
        asm volatile("" : "+w"(sum.raw));  // or GCC computes all products first, and spills them
#endif
        sums[r * kVectors + v] = sum;
      }
    }
  }
  p.ahead->address = ahead.address;
  int32_t* c = p.c + row * kVectors * kLanes;
  HWY_UNROLL(24)
  for (int64_t i = 0; i < kMR * kVectors; ++i) hn::Store(sums[i], kInts, c + i * kLanes);
}

template <int64_t kKR, int64_t kVectors>
void runPanel(const Int8GemmArgs& p) {
  constexpr int64_t kMR = int64_t{Int8Config::isArm() ? 3 : 6} * kMaxVectors / kVectors;
  constexpr int64_t kLow = kMR / 3;
  constexpr int64_t kMiddle = 2 * kMR / 3;
  int64_t row = 0;
  for (; p.m - row > kMiddle; row += kMR) microkernel<kKR, kMR, kVectors>(p, row);
  if (p.m - row > kLow) return microkernel<kKR, kMiddle, kVectors>(p, row);
  if (p.m > row) microkernel<kKR, kLow, kVectors>(p, row);
}

template <int64_t kKR>
void runWith(const Int8GemmArgs& p) {
  if constexpr (kMaxVectors == 4) {
    if (p.vectors == 4) return runPanel<kKR, 4>(p);
    if (p.vectors == 3) return runPanel<kKR, 3>(p);
  }
  p.vectors == 2 ? runPanel<kKR, 2>(p) : runPanel<kKR, 1>(p);
}

void runGemm(Int8Config::Dot kind, const Int8GemmArgs& p) {
  if (kind == Int8Config::Dot::kWords) return runWith<2>(p);
#if HWY_ARCH_ARM_A64
  int8GemmOnNeon(p, kind);
#else
  runWith<4>(p);
#endif
}

void sumRows(const uint8_t* a, std::span<const int32_t> slots, std::span<const uint8_t> masks,
             uint8_t inputOffset, int64_t m, int32_t* sums) {
  const auto flip = hn::Set(kBytes, Int8Config::isArm() ? inputOffset : 0);
  const hn::Repartition<uint64_t, decltype(kBytes)> longs;
  for (int64_t row = 0; row < m; ++row, a += kSlotBytes) {
    auto sum = hn::Zero(longs);
    size_t mask = 0;
    for (const int32_t slot : slots) {
      for (int64_t i = 0; i < kSlotBytes; i += 4 * kLanes) {
        const auto kept = hn::And(hn::Xor(hn::Load(kBytes, a + slot + i), flip),
                                  hn::LoadU(kBytes, &masks[mask + i]));
        sum = hn::Add(sum, hn::SumsOf8(kept));
      }
      mask = mask + kSlotBytes == masks.size() ? 0 : mask + kSlotBytes;
    }
    sums[row] = static_cast<int32_t>(hn::ReduceSum(longs, sum));
  }
}

void addProducts(const int32_t* rows, const int32_t* columns, int64_t m, int64_t n, int32_t* c) {
  for (int64_t j = 0; j < n; j += kLanes) {
    const Ints factors = hn::LoadU(kInts, columns + j);
    for (int64_t r = 0; r < m; ++r) {
      int32_t* at = c + r * n + j;
      hn::Store(hn::MulAdd(factors, hn::Set(kInts, rows[r]), hn::Load(kInts, at)), kInts, at);
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

int64_t int8TileRows(const Int8Config& config, int64_t vectors) {
  if (config.isAmx()) return 16;
  // Without its extensions, Arm needs registers for the products too.
  const bool isLow = Int8Config::isArm() && config.dot < Int8Config::Dot::kSdot;
  return (isLow ? 3 : 6) * config.maxVectors / vectors;
}

void int8Gemm(const Int8Config& config, const Int8GemmArgs& args) {
  if (config.isAmx()) return int8GemmOnTiles(args, config.dot == Int8Config::Dot::kEmulatedAmx);
  GRAFT_SIMD_DISPATCH(runGemm)(config.dot, args);
}

void sumRowsOfA(const uint8_t* a, std::span<const int32_t> slots, std::span<const uint8_t> masks,
                uint8_t inputOffset, int64_t m, int32_t* sums) {
  GRAFT_SIMD_DISPATCH(sumRows)(a, slots, masks, inputOffset, m, sums);
}

void addOuterProduct(const int32_t* rows, const int32_t* columns, int64_t m, int64_t n,
                     int32_t* c) {
  GRAFT_SIMD_DISPATCH(addProducts)(rows, columns, m, n, c);
}

}  // namespace graft::engine::cpu
#endif
