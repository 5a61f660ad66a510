#include "engine/cpu/kernels/grid_sample.h"

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/grid_sample.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using ops::grid::Interpolation;
using ops::grid::Padding;

// For each sample, the coordinate along one axis and its taps.
struct AxisTaps {
  float* coordinates;
  int32_t* indices;
  float* weights;
};

template <Interpolation kInterpolation, Padding kPadding>
void findTaps(ops::grid::Axis axis, AxisTaps taps, int64_t count) {
  for (int32_t number = 0; number < tapsPerAxis(kInterpolation); ++number) {
    simd::forEach(count, [=](int64_t i) {
      const ops::grid::Tap tap = axis.tap<kInterpolation, kPadding>(number, taps.coordinates[i]);
      taps.indices[number * count + i] = tap.index;
      taps.weights[number * count + i] = tap.weight;
    });
  }
}

template <Interpolation kInterpolation>
constexpr std::array kFinders = {findTaps<kInterpolation, Padding::kZeros>,
                                 findTaps<kInterpolation, Padding::kBorder>,
                                 findTaps<kInterpolation, Padding::kReflection>};

struct Source {
  const float* pixel;
  float weight;
};

template <size_t kSources>
HWY_INLINE void sumSources(std::span<const Source, kSources> sources, bool accumulates, float* out,
                           int64_t channels) {
  forVectorsInFours(
      channels, [&]<size_t kCount>(int64_t c, auto lanes, std::array<Vec, kCount> sums) HWY_ATTR {
        const auto each = [&](const auto& body) HWY_ATTR {
          HWY_UNROLL(4)
          for (size_t v = 0; v < kCount; ++v) body(sums[v], c + static_cast<int64_t>(v) * kLanes);
        };
        each([&](Vec& sum, int64_t at)
                 HWY_ATTR { sum = accumulates ? lanes.load(out + at) : splat(0); });
        for (const Source source : sources) {
          each([&](Vec& sum, int64_t at)
                   HWY_ATTR { sum = madd(source.weight, lanes.load(source.pixel + at), sum); });
        }
        each([&](Vec& sum, int64_t at) HWY_ATTR { lanes.store(sum, out + at); });
      });
}

// The outputs from `first` up to `last` of one map.
HWY_FLATTEN void sampleSome(const GridSampling& how, std::span<const Tensor> t, int64_t map,
                            int64_t first, int64_t last) {
  const auto start = [&](const Tensor& x) {
    return x.floats() + map / x.dims[1] * x.strides[0] + map % x.dims[1] * x.strides[1];
  };
  const int64_t points = t[2].dims[3];
  const int64_t count = (last - first) * points;
  const bool linear = how.interpolation == Interpolation::kLinear;
  auto* floats = scratch<float>(Slot::kInputs, 7 * count);
  auto* indices = scratch<int32_t>(Slot::kOffsets, 4 * count);
  const auto collect = [&](const Tensor& x, int64_t offset, float* to) {
    const float* from = start(x) + offset;
    const int64_t outputStride = x.strides[2];
    const int64_t pointStride = x.strides[3];
    for (int64_t q = first; q < last; ++q) {
      for (int64_t p = 0; p < points; ++p) *to++ = from[q * outputStride + p * pointStride];
    }
  };
  const auto tapsAlong = [&](int64_t axis) {  // x is 0
    const AxisTaps taps{floats + 3 * axis * count, indices + 2 * axis * count,
                        floats + (3 * axis + 1) * count};
    collect(t[2], axis * t[2].strides[4], taps.coordinates);
    for (int64_t i = 0; i < count && how.unitCoordinates; ++i) {
      taps.coordinates[i] = 2 * taps.coordinates[i] - 1;
    }
    (linear ? kFinders<Interpolation::kLinear>
            : kFinders<Interpolation::kNearest>)[static_cast<size_t>(how.padding)](
        {static_cast<int32_t>(t[1].dims[3 - axis]), how.alignsCorners, true}, taps, count);
    return taps;
  };
  const AxisTaps x = tapsAlong(0);
  const AxisTaps y = tapsAlong(1);
  float* weights = floats + 6 * count;
  t.size() > 3 ? collect(t[3], 0, weights) : static_cast<void>(std::fill_n(weights, count, 1.0F));
  const float* image = start(t[1]);
  const int64_t rowStride = t[1].strides[2];
  const int64_t pixelStride = t[1].strides[3];
  const int64_t channels = t[0].dims[3];
  const Rows out = Rows{start(t[0]), t[0].strides[2]}.from(first, 0);
  const float* outside = zeros(channels);
  const auto sourceOf = [&](int64_t i, int64_t row, int64_t column) -> Source {
    const int64_t offset = y.indices[row] * rowStride + x.indices[column] * pixelStride;
    if ((y.indices[row] | x.indices[column]) < 0) return {outside, 0};
    return {image + offset, y.weights[row] * x.weights[column] * weights[i]};
  };
  const auto bilinear = [&](int64_t i) {
    return std::array{sourceOf(i, i, i), sourceOf(i, i, count + i), sourceOf(i, count + i, i),
                      sourceOf(i, count + i, count + i)};
  };
  if (linear && points == 1) {
    for (int64_t i = 0; i < count; ++i) {
      sumSources<4>(bilinear(i), how.accumulates, out.from(i, 0).data, channels);
    }
    return;
  }
  auto* sources = scratch<Source>(Slot::kPointers, 4 * points);
  for (int64_t q = 0, i = 0; q < last - first; ++q) {
    Source* next = sources;
    for (; i < (q + 1) * points; ++i) {
      if (linear) {
        next = std::ranges::copy(bilinear(i), next).out;
      } else {
        *next++ = sourceOf(i, i, i);
      }
    }
    sumSources<std::dynamic_extent>({sources, next}, how.accumulates, out.from(q, 0).data,
                                    channels);
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void sampleGrid(const GridSampling& sampling, std::span<const Tensor> tensors,
                const Threads& threads) {
  const Dims& out = tensors[0].dims;
  const int64_t points = tensors[2].dims[3];
  threads.split(
      out.part(0, 3).count(), points * (20 + out[3] / 4), [&](int64_t begin, int64_t end) {
        for (RowRanges ranges(begin, end, out[2], ceilDiv(512, points));
             const auto some = ranges.next();) {
          GRAFT_SIMD_DISPATCH(sampleSome)(sampling, tensors, some->image, some->first, some->last);
        }
      });
}

}  // namespace graft::engine::cpu
#endif
