#include "engine/cpu/kernels/spatial.h"

#include <cfloat>

#include "engine/cpu/kernels/memory.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/spatial.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Combines `count` runs of floats that lie `stride` apart.
template <bool kMax>
HWY_INLINE void fold(const float* from, int64_t stride, int64_t count, int64_t length, float scale,
                     float* to) {
  forVectors(length, [&](int64_t i, auto lanes) HWY_ATTR {
    Vec all = count > 0 ? lanes.load(from + i) : splat(kMax ? -FLT_MAX : 0);
    for (int64_t k = 1; k < count; ++k) {
      const Vec one = lanes.load(from + k * stride + i);
      all = kMax ? hn::Max(all, one) : hn::Add(all, one);
    }
    lanes.store(kMax ? all : hn::Mul(all, splat(scale)), to + i);
  });
}

// The taps of an output that lie in the input, and the reciprocal of the number that a mean counts.
struct Taps {
  Taps(Pooling pooling, const Slide& slide, int64_t output, int64_t size) {
    const auto [low, high] = slide.tapsWithin(output, 0, size);
    count = high - low;
    first = count > 0 ? slide.input(output, low) : 0;
    const int64_t counted = pooling == Pooling::kMeanWithPadding
                                ? slide.tapsWithin(output, -slide.before, size + slide.after).second
                                : count;
    scale = pooling == Pooling::kMax || counted == 0 ? 1 : 1 / static_cast<float>(counted);
  }

  int64_t first;
  int64_t count;
  float scale;
};

// First down the rows, into one row, and then along that.
template <bool kMax>
void poolWith(Pooling pooling, const Window& w, const Images& out, const Images& in, int64_t row) {
  const int64_t image = row / out.height;
  const int64_t channels = in.channels;
  auto* folded = scratch<float>(Slot::kInputs, in.width * channels);
  const Taps down(pooling, w.y, row % out.height, in.height);
  const bool dense = in.pixelStride == channels;
  for (int64_t x = 0; x < (dense ? 1 : in.width); ++x) {
    fold<kMax>(in.at(image, down.first, x), w.y.dilation * in.rowStride, down.count,
               dense ? in.width * channels : channels, down.scale, folded + x * channels);
  }
  for (int64_t x = 0; x < out.width; ++x) {
    const Taps along(pooling, w.x, x, in.width);
    fold<kMax>(folded + along.first * channels, w.x.dilation * channels, along.count, channels,
               along.scale, out.at(image, row % out.height, x));
  }
}

void poolRow(Pooling pooling, const Window& w, const Images& out, const Images& in, int64_t row) {
  (pooling == Pooling::kMax ? poolWith<true> : poolWith<false>)(pooling, w, out, in, row);
}

HWY_INLINE Vec mix(Vec a, Vec b, float share) {
  return madd(share, b, hn::Mul(splat(1 - share), a));
}

void resizeRow(Sample y, std::span<const Sample> xs, bool blend, Rows out, const Images& in,
               int64_t image) {
  const float* upper = in.at(image, y.first, 0);
  const float* lower = in.at(image, y.second, 0);
  const int64_t channels = in.channels;
  const int64_t pitch = in.pixelStride;
  for (size_t i = 0; i < xs.size(); ++i) {
    const Sample x = xs[i];
    float* to = out.data + static_cast<int64_t>(i) * out.stride;
    forVectors(channels, [&](int64_t c, auto lanes) HWY_ATTR {
      const auto along = [&](const float* row) HWY_ATTR {
        return mix(lanes.load(row + x.first * pitch + c), lanes.load(row + x.second * pitch + c),
                   x.share);
      };
      lanes.store(blend ? mix(along(upper), along(lower), y.share)
                        : lanes.load(upper + x.first * pitch + c),
                  to + c);
    });
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void pool(Pooling pooling, const Window& window, const Images& out, const Images& in,
          const Threads& threads) {
  const int64_t cycles = in.width * ceilDiv(in.channels, 8) * (window.y.taps + window.x.taps);
  threads.split(out.count * out.height, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      GRAFT_SIMD_DISPATCH(poolRow)(pooling, window, out, in, row);
    }
  });
}

void resize(std::span<const Sample> ys, std::span<const Sample> xs, bool blend, const Images& out,
            const Images& in, const Threads& threads) {
  threads.split(out.count * out.height, out.width * ceilDiv(out.channels, 8) * 4,
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    const int64_t image = row / out.height;
                    const int64_t y = row % out.height;
                    GRAFT_SIMD_DISPATCH(resizeRow)(
                        ys[y], xs, blend, {out.at(image, y, 0), out.pixelStride}, in, image);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
