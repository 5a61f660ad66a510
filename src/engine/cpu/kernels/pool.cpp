#include "engine/cpu/kernels/pool.h"

#include <cfloat>

#include "engine/cpu/kernels/memory.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/pool.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// Combines `count` runs of floats that lie `stride` apart.
template <bool kMax>
HWY_INLINE void fold(const float* from, int64_t stride, int64_t count, int64_t length, float scale,
                     float* to) {
  const auto step = [&]<size_t kCount>(int64_t i, auto lanes,
                                       std::array<Vec, kCount> all) HWY_ATTR {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kCount; ++v) {
      all[v] = count > 0 ? lanes.load(from + i + v * kLanes) : splat(kMax ? -FLT_MAX : 0);
    }
    for (int64_t k = 1; k < count; ++k) {
      HWY_UNROLL(4)
      for (size_t v = 0; v < kCount; ++v) {
        const Vec one = lanes.load(from + k * stride + i + v * kLanes);
        all[v] = kMax ? hn::Max(all[v], one) : hn::Add(all[v], one);
      }
    }
    HWY_UNROLL(4)
    for (size_t v = 0; v < kCount; ++v) {
      lanes.store(kMax ? all[v] : hn::Mul(all[v], splat(scale)), to + i + v * kLanes);
    }
  };
  forVectorsInFours(length, step);
}

// The taps of an output that lie in the input, and the reciprocal of the number that a mean counts.
struct Taps {
  Taps(Pooling pooling, const WindowAxis& along, int64_t output, int64_t size) {
    const auto [low, high] = along.tapsWithin(output, 0, size);
    count = high - low;
    first = count > 0 ? along.input(output, low) : 0;
    const int64_t counted = pooling == Pooling::kMeanWithPadding
                                ? along.tapsWithin(output, -along.before, size + along.after).second
                                : count;
    scale = pooling == Pooling::kMax || counted == 0 ? 1 : 1 / static_cast<float>(counted);
  }

  int64_t first;
  int64_t count;
  float scale;
};

// Pooling is separable: first down the rows, into one row, and then along that.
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
  // Consecutive windows without padding are one dense run, which fills vectors with any number of
  // channels. With few channels, that repays computing the windows that the stride skips.
  const int64_t step = w.x.stride * channels;
  const bool direct = w.x.stride == 1 && out.pixelStride == channels;
  const int64_t lastWhole = w.x.outputsWithin(w.x.taps - 1, in.width).second;
  for (int64_t x = 0; x < out.width;) {
    const Taps along(pooling, w.x, x, in.width);
    const int64_t run = along.count == w.x.taps ? lastWhole - x : 1;
    const float* from = folded + along.first * channels;
    float* to = out.at(image, row % out.height, x);
    const auto foldAlong = [&](const float* first, int64_t length, float* target) HWY_ATTR {
      fold<kMax>(first, w.x.dilation * channels, along.count, length, along.scale, target);
    };
    x += run;
    if (direct) {
      foldAlong(from, run * channels, to);
    } else if (run > 1 && channels < kLanes && step <= 2 * kLanes) {
      auto* all = scratch<float>(Slot::kOutputs, run * step);
      foldAlong(from, (run - 1) * step + channels, all);
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < run; ++i) to[i * out.pixelStride + c] = all[i * step + c];
      }
    } else {
      for (int64_t i = 0; i < run; ++i) {
        foldAlong(from + i * step, channels, to + i * out.pixelStride);
      }
    }
  }
}

void poolRow(Pooling pooling, const Window& w, const Images& out, const Images& in, int64_t row) {
  (pooling == Pooling::kMax ? poolWith<true> : poolWith<false>)(pooling, w, out, in, row);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void pool(Pooling pooling, const Window& window, const Epilogue& epilogue, const Images& out,
          const Images& in, const Threads& threads) {
  const int64_t cycles = in.width * ceilDiv(in.channels, 8) * (window.y.taps + window.x.taps);
  threads.split(out.count * out.height, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      GRAFT_SIMD_DISPATCH(poolRow)(pooling, window, out, in, row);
      const Rows done{out.at(row / out.height, row % out.height, 0), out.pixelStride};
      applyEpilogue(epilogue, done, {}, done, out.width, out.channels);
    }
  });
}

}  // namespace graft::engine::cpu
#endif
