#include "ops/attention/gpu.h"

#include "ops/attention/level.h"
#include "ops/gpu/corners.h"
#include "ops/gpu/gemm.h"
#include "ops/gpu/transpose.h"

namespace graft::ops::attention {
namespace {

// A thread has some channels of one query and head. Neighbours have neighbouring channels, which is
// how they lie in `value`.
template <class T>
struct Deformable {
  using Pack = gpu::Pack<T>;

  DeformableJob job;
  const GpuGrid* grids;

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int64_t packs = ceilDiv(job.depth, Pack::kSize);
    const int64_t channel = thread % packs * Pack::kSize;
    const int64_t sum = thread / packs;  // in the order of the weights
    const bool fused = grids != nullptr;
    const int64_t head = (fused ? sum / job.queries : sum) % job.heads;
    const int64_t image = sum / job.queries / job.heads;
    const int64_t pitch = job.heads * job.depth;
    const T* value = job.value.as<T>() + image * job.rows * pitch + head * job.depth + channel;
    const int64_t count = job.depth - channel;
    std::array<float, Pack::kSize> sums{};

    int64_t sample = sum * job.samples;
    int64_t next = 0;
    for (int64_t level = 0; level < job.levels; ++level) {
      const int64_t height = job.shapes.whole(2 * level);
      const int64_t width = job.shapes.whole(2 * level + 1);
      const int64_t start = fused ? next : job.starts.whole(level);
      if (!levelFits(height, width, start, job.rows)) {
        GRAFT_UNROLL
        for (int c = 0; c < Pack::kSize; ++c) sums[c] = NAN;
        break;
      }
      next = start + height * width;
      const int64_t points = fused ? grids[level].points : job.samples / job.levels;
      const gpu::Array places =
          fused ? grids[level].coordinates + sum * points * 2 : job.locations + sample * 2;
      // Without rows there is no pixel 0 for the taps to read.
      for (int64_t point = 0; point < points && job.rows > 0; ++point, ++sample) {
        const auto along = [&](int axis, int64_t size) {
          const float place = static_cast<float>(places.as<T>()[2 * point + axis]);
          return tapsAt(fused ? locationOf(place) : place, static_cast<int32_t>(size));
        };
        const gpu::Corners corners(along(1, height), along(0, width), static_cast<int32_t>(width),
                                   static_cast<float>(job.weights.as<T>()[sample]),
                                   static_cast<int32_t>(start));
        corners.addChannels(value, pitch, count, sums);
      }
    }
    if (!fused) return Pack::of(sums).write(job.y.as<T>() + sum * job.depth + channel, count);
    const int64_t plane = sum / job.queries * job.depth + channel;
    T* out = job.y.as<T>() + plane * job.queries + sum % job.queries;
    GRAFT_UNROLL
    for (int c = 0; c < Pack::kSize; ++c) {
      if (c < count) out[c * job.queries] = T(sums[c]);
    }
  }
};

void run(const gpu::Queue& queue, const DeformableJob& job) {
  const auto grids = job.grids.empty() ? nullptr : gpu::upload(queue, job.grids);
  job.y.byType([&]<class T>(T) {
    const int64_t packs = ceilDiv(job.depth, gpu::Pack<T>::kSize);
    gpu::forEach(queue, job.batch * job.queries * job.heads * packs,
                 Deformable<T>{job, grids.get()});
  });
}

// A block turns one row of `scores` into a row of the output P, which may be the same memory.
template <class T>
struct Softmax {
  using Shared = gpu::PerBlock<float>;

  // Of a thread's logits. Any more are worked out again in each pass.
  static constexpr int kHeld = 4;

  DotProductJob job;
  const float* scores;
  float scale;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& parts) const {
    const float* row = scores + block.number * job.keys;
    const gpu::Array mask = job.mask + (block.number / job.queries * job.maskStride +
                                        block.number % job.queries * job.keys);
    const auto logitAt = [&](int64_t i) {
      return row[i] * scale + (mask ? static_cast<float>(mask.as<T>()[i]) : 0);
    };
    gpu::Local<std::array<float, kHeld>> held{};
    const auto forEachLogit = [&](int thread, const auto& visit) {
      GRAFT_UNROLL
      for (int i = 0; i < kHeld; ++i) {
        if (thread + i * gpu::kThreads < job.keys) {
          visit(thread + i * gpu::kThreads, held[thread][i]);
        }
      }
      for (int64_t i = thread + kHeld * gpu::kThreads; i < job.keys; i += gpu::kThreads) {
        visit(i, logitAt(i));
      }
    };
    block.step([&](int thread) {
      GRAFT_UNROLL
      for (int i = 0; i < kHeld; ++i) {
        held[thread][i] = logitAt(smaller<int64_t>(thread + i * gpu::kThreads, job.keys - 1));
      }
      float best = -INFINITY;
      forEachLogit(thread, [&](int64_t, float logit) { best = larger(logit, best); });
      parts[thread] = best;
    });
    const float best = gpu::reduce(block, parts, [](float a, float b) { return larger(a, b); });
    block.step([&](int thread) {
      float sum = 0;
      forEachLogit(thread, [&](int64_t, float logit) { sum += expf(logit - best); });
      parts[thread] = sum;
    });
    const float share = 1 / gpu::reduce(block, parts, [](float a, float b) { return a + b; });
    T* out = job.p.as<T>() + block.number * job.keys;
    block.step([&](int thread) {
      forEachLogit(thread, [&](int64_t i, float logit) { out[i] = T(expf(logit - best) * share); });
    });
  }
};

void run(const gpu::Queue& queue, const DotProductJob& job) {
  const int64_t area = job.queries * job.keys;
  const auto wide = job.p.isHalf() ? queue.scratch<float>(job.batch * area) : nullptr;
  float* scores = wide ? wide.get() : job.p.as<float>();
  const auto multiply = [&](gpu::Array a, gpu::Array b, gpu::Array c, int64_t n, int64_t k) {
    const int64_t m = job.queries;
    gpu::multiply(queue, {{a, k, m * k}, {b, k, n * k}, {c, n, m * n}, {}, job.batch, 1, m, n, k});
  };
  multiply(job.q, job.k, scores, job.keys, job.depth);
  const float scale = 1 / sqrtf(static_cast<float>(larger<int64_t>(job.depth, 1)));
  job.y.byType([&]<class T>(T) {
    gpu::forEachBlock(queue, area == 0 ? 0 : job.batch * job.queries,
                      Softmax<T>{job, scores, scale});
    const auto values = gpu::transposed(queue, job.v.as<T>(), job.batch, job.keys, job.depth);
    multiply(job.p, values.get(), job.y, job.depth, job.keys);
  });
}

}  // namespace
}  // namespace graft::ops::attention

GRAFT_GPU_JOB(attention, DeformableJob)
GRAFT_GPU_JOB(attention, DotProductJob)
