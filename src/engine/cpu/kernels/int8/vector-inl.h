// Vectors of bytes and of their int32 sums. It is included again for each SIMD target.
#if defined(GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#undef GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#else
#define GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#endif

#include "engine/cpu/kernels/int8/config.h"
#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
/// A byte for each lane of kInts.
inline constexpr hn::Rebind<uint8_t, decltype(kInts)> kLaneBytes;
using Ints = hn::Vec<decltype(kInts)>;

/// Adds to each lane the products of its four u8 of `a` and s8 of `b`; or, with a KR of 2, of its
/// two int16. A KR of 4 needs VNNI.
template <int64_t kKR>
HWY_INLINE Ints dot(Ints sum, Ints a, Ints b) {
  if constexpr (kKR == 2) {
    const hn::Repartition<int16_t, decltype(kInts)> words;
    return hn::Add(sum,
                   hn::WidenMulPairwiseAdd(kInts, hn::BitCast(words, a), hn::BitCast(words, b)));
  } else {
#if HWY_TARGET == HWY_AVX3 && defined(__GNUC__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#elif HWY_TARGET == HWY_AVX2 && defined(__GNUC__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return sum;
#else
    const hn::Repartition<int8_t, decltype(kInts)> signedBytes;
    return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(kBytes, a), hn::BitCast(signedBytes, b),
                                      sum);
#endif
  }
}

/// A vector of sums, to which add() adds products as dot() does, of the operands that kDot takes.
template <Int8Config::Dot kDot>
struct Accumulator {
  Ints sum;

  static HWY_INLINE Accumulator from(Ints initial) { return {initial}; }
  HWY_INLINE void add(Ints a, Ints b) {
    sum = dot<kDot == Int8Config::Dot::kWords ? 2 : 4>(sum, a, b);
  }
  HWY_INLINE Ints total() const { return sum; }
};

#if HWY_ARCH_ARM_A64
// Lets the assembler take sdot and usmmla, while the compiler keeps to the baseline. As intrinsics,
// they would take SIMD targets of their own. They are volatile for the reason that maddLane()
// gives. Their operands are copies: GCC keeps an array in memory if an asm writes to one of its
// elements.
#ifdef __ARM_FEATURE_DOTPROD
#define GRAFT_ARM_INT8 ".arch_extension i8mm\n"
#else
#define GRAFT_ARM_INT8 ".arch armv8.2-a+dotprod+i8mm\n"
#endif

template <>
HWY_INLINE void Accumulator<Int8Config::Dot::kSdot>::add(Ints a, Ints b) {
  int32x4_t own = sum.raw;
  asm volatile(GRAFT_ARM_INT8 "sdot %0.4s, %1.16b, %2.16b" : "+w"(own) : "w"(a.raw), "w"(b.raw));
  sum = Ints(own);
}

/// Each sum has two lanes. Arm's cores multiply in one pipe and accumulate pairs in another, so
/// this is twice as fast as smlal on widened operands. Two products could overflow 16 bits.
template <>
struct Accumulator<Int8Config::Dot::kNeon> {
  int32x4_t low, high;

  static HWY_INLINE Accumulator from(Ints initial) {
    return {vzip1q_s32(initial.raw, vdupq_n_s32(0)), vzip2q_s32(initial.raw, vdupq_n_s32(0))};
  }
  HWY_INLINE void add(Ints a, Ints b) {
    int32x4_t left = low;
    int32x4_t right = high;
    int16x8_t first;
    int16x8_t second;
    asm volatile(
        "smull %2.8h, %4.8b, %5.8b\n"
        "smull2 %3.8h, %4.16b, %5.16b\n"
        "sadalp %0.4s, %2.8h\n"
        "sadalp %1.4s, %3.8h"
        : "+w"(left), "+w"(right), "=&w"(first), "=&w"(second)
        : "w"(a.raw), "w"(b.raw));
    low = left;
    high = right;
  }
  HWY_INLINE Ints total() const { return Ints(vpaddq_s32(low, high)); }
};
#endif

/// Loads and stores all lanes of any vector type.
struct AllLanes {
  template <class D>
  static HWY_INLINE auto load(D d, const hn::TFromD<D>* from) {
    return hn::LoadU(d, from);
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> value, D d, hn::TFromD<D>* to) {
    hn::StoreU(value, d, to);
  }
};

struct FirstLanes {
  size_t count;

  template <class D>
  HWY_INLINE auto load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadN(d, from, count);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> value, D d, hn::TFromD<D>* to) const {
    hn::StoreN(value, d, to, count);
  }
};

/// Calls body(tag, first, access) on vectors that cover `count` bytes.
template <class Body>
HWY_INLINE void forBytes(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) body(kBytes, i, AllLanes());
  // A wider vector would cross more cache lines, however few of its lanes count.
  const hn::Full128<uint8_t> block;
  for (; i + 16 <= count; i += 16) body(block, i, AllLanes());
  if (i < count) body(block, i, FirstLanes{static_cast<size_t>(count - i)});
}

}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
