// Running extremes.
#include "ops/gpu/launch.h"
#include "ops/tensor/gpu.h"

namespace graft::ops::tensor {
namespace {

using gpu::kThreads;

struct Extreme {
  float value;
  int64_t index;
};

struct Lines {
  ExtremesJob job;

  GRAFT_DEVICE int64_t placeOf(int64_t outer, int64_t i) const {
    return (outer * job.length + (job.backwards ? job.length - 1 - i : i)) * job.inner;
  }

  GRAFT_DEVICE Extreme better(Extreme earlier, Extreme later) const {
    return replaces(job.largest, later.value, earlier.value) ? later : earlier;
  }

  GRAFT_DEVICE void write(int64_t at, Extreme best) const {
    job.y.set(at, best.value);
    if (job.indices != nullptr) job.indices[at] = best.index;
  }
};

// A thread walks one line; its neighbours have the lines beside it.
struct AcrossRows : Lines {
  GRAFT_DEVICE void operator()(int64_t line) const {
    const int64_t outer = line / job.inner;
    const int64_t column = line % job.inner;
    Extreme best{};
    for (int64_t i = 0; i < job.length; ++i) {
      const int64_t at = placeOf(outer, i) + column;
      const Extreme next{job.x[at], i};
      best = i == 0 ? next : better(best, next);
      write(at, best);
    }
  }
};

// `width` threads scan one line, that many elements at a time.
struct AlongRows : Lines {
  using Shared = gpu::PerBlock<Extreme>;

  int width;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& best) const {
    gpu::Local<Extreme> before{};
    for (int64_t first = 0; first < job.length; first += width) {
      const auto lineOf = [&](int thread) { return (block.number * kThreads + thread) / width; };
      const auto inside = [&](int thread) {
        return lineOf(thread) < job.outer && first + thread % width < job.length;
      };
      block.step([&](int thread) {
        const int64_t i = first + thread % width;
        const Extreme own{inside(thread) ? job.x[placeOf(lineOf(thread), i)] : 0, i};
        // Ties go to the later element, so what came before may only stand at the front.
        best[thread] = first > 0 && i == first ? better(before[thread], own) : own;
      });
      gpu::scan(block, best, width, [&](Extreme a, Extreme b) { return better(a, b); });
      block.step([&](int thread) {
        if (inside(thread)) write(placeOf(lineOf(thread), first + thread % width), best[thread]);
        before[thread] = best[thread | (width - 1)];
      });
    }
  }
};

void run(const gpu::Queue& queue, const ExtremesJob& job) {
  if (job.inner > 1) return gpu::forEach(queue, job.outer * job.inner, AcrossRows{{job}});
  int width = 1;
  while (width < smaller<int64_t>(job.length, kThreads)) width *= 2;
  gpu::forEachBlock(queue, ceilDiv(job.outer * width, kThreads), AlongRows{{job}, width});
}

}  // namespace
}  // namespace graft::ops::tensor

GRAFT_GPU_JOB(tensor, ExtremesJob)
