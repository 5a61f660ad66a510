// Vectors of bytes and of their int32 sums. It is included again for each SIMD target.
#if defined(GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#undef GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#else
#define GRAFT_ENGINE_CPU_INT8_VECTOR_INL_H
#endif

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
/// A byte for each lane of kInts.
inline constexpr hn::Rebind<uint8_t, decltype(kInts)> kLaneBytes;
using Ints = hn::Vec<decltype(kInts)>;

/// Adds to each lane the products of its four u8 of `a` and s8 of `b`; or, with a KR of 2, of its
/// two int16. A KR of 4 needs CpuProfile::hasInt8Dot.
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
