#include "engine/cpu/kernels/moments.h"

#include <numeric>

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/prefetch.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/moments.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// For each channel, the sum of term(value, channel) over the pixels. It takes eight pixels at a
// time, so that memory is read almost sequentially.
template <class Term>
HWY_INLINE void sumPixels(Rows pixels, int64_t count, int64_t channels, float* sums,
                          Prefetcher& prefetcher, const Term& term) {
  std::fill_n(sums, roundUp(channels, kLanes), 0.0F);
  const auto add = [&]<int64_t kCount>(int64_t first) HWY_ATTR {
    forVectors(channels, [&](int64_t c, auto lanes) HWY_ATTR {
      const float* from = pixels.from(first, c).data;
      Vec sum = term(lanes.load(from), c);
      HWY_UNROLL(8)
      for (int64_t i = 1; i < kCount; ++i) {
        sum = hn::Add(sum, term(lanes.load(from + i * pixels.stride), c));
      }
      FullVector::store(hn::Add(FullVector::load(sums + c), sum), sums + c);
    });
  };
  int64_t first = 0;
  for (; first + 8 <= count; first += 8) {
    prefetcher.step();
    add.template operator()<8>(first);
  }
  for (; first < count; ++first) add.template operator()<1>(first);
}

// It prefetches `coming` more pixels.
void momentsOfRun(Rows pixels, int64_t count, int64_t coming, int64_t channels, Rows out) {
  const int64_t padded = roundUp(channels, kLanes);
  auto* means = scratch<float>(Slot::kSums, 2 * padded);
  float* squares = means + padded;
  Prefetcher next(2 * std::max<int64_t>(count / 8, 1));
  if (coming > 0) next.add(pixels.from(count, 0), coming, channels);
  sumPixels(pixels, count, channels, means, next, [](Vec x, int64_t) HWY_ATTR { return x; });
  for (int64_t c = 0; c < padded; c += kLanes) {
    FullVector::store(hn::Div(FullVector::load(means + c), splat(static_cast<float>(count))),
                      means + c);
  }
  sumPixels(pixels, count, channels, squares, next, [&](Vec x, int64_t c) HWY_ATTR {
    const Vec gap = hn::Sub(x, FullVector::load(means + c));
    return hn::Mul(gap, gap);
  });
  std::copy_n(means, channels, out.data);
  std::copy_n(squares, channels, out.from(1, 0).data);
}

// `moments` has two rows for each run. The sums are about each group's first mean, in double.
void linesOfImage(const GroupNorm& n, Rows moments, int64_t runs, Rows out) {
  const auto channels = std::ssize(n.scale);
  const int64_t size = channels / n.groups;
  auto* origins = scratch<double>(Slot::kSums, 3 * channels);
  double* sums = origins + channels;
  double* squares = sums + channels;
  for (int64_t c = 0; c < channels; ++c) origins[c] = moments.data[c / size * size];
  std::fill_n(sums, 2 * channels, 0.0);
  for (int64_t run = 0; run < runs; ++run) {
    const auto count = static_cast<double>(firstOfPart(n.pixels, runs, run + 1) -
                                           firstOfPart(n.pixels, runs, run));
    const float* means = moments.from(2 * run, 0).data;
    const float* own = moments.from(2 * run + 1, 0).data;
    for (int64_t c = 0; c < channels; ++c) {
      const double gap = means[c] - origins[c];
      sums[c] += count * gap;
      squares[c] += own[c] + count * gap * gap;
    }
  }
  const auto count = static_cast<double>(n.pixels * size);
  for (int64_t first = 0; first < channels; first += size) {
    const double gap = std::accumulate(sums + first, sums + first + size, 0.0) / count;
    const double square = std::accumulate(squares + first, squares + first + size, 0.0) / count;
    const double factor = 1 / std::sqrt(square - gap * gap + n.epsilon);
    for (int64_t c = first; c < first + size; ++c) {
      out.data[c] = static_cast<float>(factor * n.scale[c]);
      *out.from(1, c).data = static_cast<float>(n.shift[c] - (origins[c] + gap) * out.data[c]);
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

int64_t momentRuns(int64_t channels, int64_t pixels) {
  return ceilDiv(pixels, std::clamp<int64_t>(8192 / channels, 64, 1024));
}

void momentsOfRuns(const Tensor& out, const Tensor& in, const Threads& threads) {
  const int64_t runs = out.dims[1];
  const int64_t channels = in.dims[1];
  const int64_t pixels = in.dims[2];
  threads.split(in.dims[0] * runs, pixels / runs * (channels / 4 + 1),
                [&](int64_t begin, int64_t end) {
                  for (int64_t item = begin; item < end; ++item) {
                    const int64_t image = item / runs;
                    const int64_t first = firstOfPart(pixels, runs, item % runs);
                    const int64_t last = firstOfPart(pixels, runs, item % runs + 1);
                    GRAFT_SIMD_DISPATCH(momentsOfRun)(
                        Rows{in.floats() + image * in.strides[0], in.strides[2]}.from(first, 0),
                        last - first, std::min(last - first, pixels - last), channels,
                        Rows{out.floats() + image * out.strides[0] + item % runs * out.strides[1],
                             out.strides[2]});
                  }
                });
}

void affineOfMoments(const GroupNorm& n, const Tensor& out, const Tensor& moments,
                     const Threads& threads) {
  threads.split(out.dims[0], moments.dims.part(1, 4).count(), [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      GRAFT_SIMD_DISPATCH(linesOfImage)(
          n, Rows{moments.floats() + image * moments.strides[0], moments.strides[2]},
          moments.dims[1], Rows{out.floats() + image * out.strides[0], out.strides[1]});
    }
  });
}

}  // namespace graft::engine::cpu
#endif
