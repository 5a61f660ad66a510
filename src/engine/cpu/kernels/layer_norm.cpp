#include "engine/cpu/kernels/layer_norm.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Runs of 4096 elements are summed apart, which keeps the error of a long row small.
template <class Term>
HWY_INLINE Vec meanOf(const float* row, int64_t length, const Term& term) {
  constexpr int64_t kRun = 4096;
  Vec total = splat(0);
  for (int64_t first = 0; first < length; first += kRun) {
    std::array<Vec, 4> sums = {splat(0), splat(0), splat(0), splat(0)};
    forVectorsInFours(std::min(kRun, length - first),
                      [&]<size_t kCount>(int64_t i, auto lanes, std::array<Vec, kCount>) HWY_ATTR {
                        const float* from = row + first + i;
                        HWY_UNROLL(4)
                        for (size_t v = 0; v < kCount; ++v, from += kLanes) {
                          sums[v] = hn::Add(sums[v], lanes.keep(term(lanes.load(from)), 0));
                        }
                      });
    total = hn::Add(total, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  return hn::Div(hn::SumOfLanes(kFloats, total), splat(static_cast<float>(length)));
}

template <bool kNativeBf16>
HWY_FLATTEN void normaliseWith(const LayerNorm norm, const Tensor& out, const Tensor& in,
                               int64_t first, int64_t last) {
  const int64_t length = in.dims[1];
  for (int64_t r = first; r < last; ++r) {
    const float* row = rowsOf(in).from(r, 0).data;
    const Vec mean =
        norm.subtractsMean ? meanOf(row, length, [](Vec x) HWY_ATTR { return x; }) : splat(0);
    const Vec variance = meanOf(
        row, length, [&](Vec x) HWY_ATTR { return hn::Mul(hn::Sub(x, mean), hn::Sub(x, mean)); });
    const Vec factor = hn::Div(splat(1), hn::Sqrt(hn::Add(variance, splat(norm.epsilon))));
    const auto result = [&](int64_t i, auto lanes) HWY_ATTR {
      const Vec x = hn::Mul(hn::Sub(lanes.load(row + i), mean), factor);
      return madd(x, lanes.load(norm.scale + i),
                  norm.bias == nullptr ? splat(0) : lanes.load(norm.bias + i));
    };
    if (out.type == kBf16) {
      storeBf16<kNativeBf16>(rowsOf<BFloat16>(out).from(r, 0).data, length, result);
      continue;
    }
    float* to = rowsOf(out).from(r, 0).data;
    forVectors(length,
               [&](int64_t i, auto lanes) HWY_ATTR { lanes.store(result(i, lanes), to + i); });
  }
}

void normaliseSome(const LayerNorm& norm, const Tensor& out, const Tensor& in, int64_t first,
                   int64_t last) {
  (simd::hasBf16() ? normaliseWith<true> : normaliseWith<false>)(norm, out, in, first, last);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void normaliseRows(const LayerNorm& norm, const Tensor& out, const Tensor& in,
                   const Threads& threads) {
  threads.split(in.dims[0], in.dims[1] / 4 + 40, [&](int64_t first, int64_t last) {
    GRAFT_SIMD_DISPATCH(normaliseSome)(norm, out, in, first, last);
  });
}

}  // namespace graft::engine::cpu
#endif
