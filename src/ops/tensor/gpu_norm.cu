// Instance normalisation. A plane is cut into parts, so that a few large ones fill the GPU too.
#include "ops/gpu/launch.h"
#include "ops/tensor/gpu.h"

namespace graft::ops::tensor {
namespace {

using gpu::kThreads;

constexpr int64_t kMinPart = int64_t{16} * kThreads;

// The mean is relative to the plane's first element, which keeps digits where it is large.
struct Part {
  float mean, squares;
};

struct Cut {
  NormJob job;
  int64_t parts, partSize;
  Part* moments;

  GRAFT_DEVICE int64_t sizeOf(int64_t part) const {
    return smaller(partSize, job.size - part * partSize);
  }

  // Of term(0) to term(count - 1).
  template <class Term>
  GRAFT_DEVICE static float sum(const gpu::Block& block, gpu::PerBlock<float>& sums, int64_t count,
                                const Term& term) {
    block.step([&](int thread) {
      float own = 0;
      for (int64_t i = thread; i < count; i += kThreads) own += term(i);
      sums[thread] = own;
    });
    return gpu::reduce(block, sums, [](float a, float b) { return a + b; });
  }
};

struct Measure : Cut {
  using Shared = gpu::PerBlock<float>;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& sums) const {
    const gpu::Array plane = job.x + block.number / parts * job.size;
    const gpu::Array x = plane + block.number % parts * partSize;
    const int64_t count = sizeOf(block.number % parts);
    const float pivot = plane[0];
    const float mean = sum(block, sums, count, [&](int64_t i) { return x[i] - pivot; }) /
                       static_cast<float>(count);
    const float squares = sum(block, sums, count, [&](int64_t i) {
      const float deviation = x[i] - pivot - mean;
      return deviation * deviation;
    });
    block.step([&](int thread) {
      if (thread == 0) moments[block.number] = {mean, squares};
    });
  }
};

struct Normalise : Cut {
  using Shared = gpu::PerBlock<float>;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& sums) const {
    const int64_t plane = block.number / parts;
    const Part* own = moments + plane * parts;
    const auto size = static_cast<float>(job.size);
    const auto weightOf = [&](int64_t i) { return static_cast<float>(sizeOf(i)) / size; };
    const float mean =
        sum(block, sums, parts, [&](int64_t i) { return own[i].mean * weightOf(i); });
    const float variance = sum(block, sums, parts, [&](int64_t i) {
      return own[i].squares / size + (own[i].mean - mean) * (own[i].mean - mean) * weightOf(i);
    });
    const float pivot = job.x[plane * job.size];
    const float scale = job.scale[plane % job.channels] / sqrtf(variance + job.epsilon);
    const float bias = job.bias[plane % job.channels];
    const int64_t first = plane * job.size + block.number % parts * partSize;
    const int64_t end = first + sizeOf(block.number % parts);
    block.step([&](int thread) {
      for (int64_t i = first + thread; i < end; i += kThreads) {
        job.y.set(i, (job.x[i] - pivot - mean) * scale + bias);
      }
    });
  }
};

void run(const gpu::Queue& queue, const NormJob& job) {
  const int64_t partSize = larger(kMinPart, roundUp(ceilDiv(job.size, kThreads), kThreads));
  const int64_t parts = ceilDiv(job.size, partSize);
  const auto moments = queue.scratch<Part>(job.planes * parts);
  const Cut cut{job, parts, partSize, moments.get()};
  gpu::forEachBlock(queue, job.planes * parts, Measure{cut});
  gpu::forEachBlock(queue, job.planes * parts, Normalise{cut});
}

}  // namespace
}  // namespace graft::ops::tensor

GRAFT_GPU_JOB(tensor, NormJob)
