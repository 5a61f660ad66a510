// Running extremes.
#include "ops/gpu/launch.h"
#include "ops/tensor/gpu.h"

namespace graft::ops::tensor {
namespace {

using gpu::kThreads;

constexpr int kAtOnce = 8;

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
    for (int64_t first = 0; first < job.length; first += kAtOnce) {
      // No load may pass a store, so these come first.
      std::array<float, kAtOnce> values;
      GRAFT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        values[i] = job.x[placeOf(outer, smaller(first + i, job.length - 1)) + column];
      }
      GRAFT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i >= job.length) break;
        const Extreme next{values[i], first + i};
        best = first + i == 0 ? next : better(best, next);
        write(placeOf(outer, first + i) + column, best);
      }
    }
  }
};

// 2^`bits` threads scan one line, each kAtOnce neighbouring elements at a time. Those pass through
// shared memory, so that the reads and the writes are coalesced.
template <class T>
struct AlongRows : Lines {
  static constexpr int kResident = 4;

  struct Shared {
    gpu::PerBlock<Extreme> best;
    // The last of each thread's is unused; it moves the threads to other banks.
    gpu::PerBlock<std::array<float, kAtOnce + 1>> values;
    gpu::PerBlock<std::array<int64_t, kAtOnce + 1>> indices;
  };

  int bits;

  // Calls visit(i, place) for the elements that this thread moves.
  template <class Visit>
  GRAFT_DEVICE void forEachElement(int64_t block, int64_t first, int thread,
                                   const Visit& visit) const {
    GRAFT_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const int element = i * kThreads + thread;
      const int64_t line = (block * kThreads + element / kAtOnce) >> bits;
      const int64_t along = first + (element & ((kAtOnce << bits) - 1));
      if (line >= job.outer || along >= job.length) continue;
      visit(i, placeOf(line, along));
    }
  }

  // Over a thread's elements, from `before` on if `continues`.
  template <class Visit>
  GRAFT_DEVICE void walk(const Shared& shared, int thread, int64_t first, bool continues,
                         Extreme before, const Visit& visit) const {
    GRAFT_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const Extreme next{shared.values[thread][i], first + i};
      before = i == 0 && !continues ? next : better(before, next);
      visit(i, before);
    }
  }

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& shared) const {
    const int lastLane = (1 << bits) - 1;
    gpu::Local<Extreme> carried{};
    for (int64_t first = 0; first < job.length; first += kAtOnce << bits) {
      const auto startOf = [&](int thread) { return first + int64_t{thread & lastLane} * kAtOnce; };
      block.step([&](int thread) {
        std::array<T, kAtOnce> values{};
        forEachElement(block.number, first, thread,
                       [&](int i, int64_t at) { values[i] = job.x.template as<T>()[at]; });
        GRAFT_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          const int element = i * kThreads + thread;
          shared.values[element / kAtOnce][element % kAtOnce] = static_cast<float>(values[i]);
        }
      });
      block.step([&](int thread) {
        // Ties go to the later element, so what came before may only stand at the front.
        walk(shared, thread, startOf(thread), first > 0 && (thread & lastLane) == 0,
             carried[thread], [&](int i, Extreme best) {
               if (i == kAtOnce - 1) shared.best[thread] = best;
             });
      });
      gpu::scan(block, shared.best, 1 << bits, [&](Extreme a, Extreme b) { return better(a, b); });
      block.step([&](int thread) {
        const Extreme before = (thread & lastLane) == 0 ? carried[thread] : shared.best[thread - 1];
        walk(shared, thread, startOf(thread), startOf(thread) > 0, before,
             [&](int i, Extreme best) {
               shared.values[thread][i] = best.value;
               shared.indices[thread][i] = best.index;
             });
        carried[thread] = shared.best[thread | lastLane];
      });
      block.step([&](int thread) {
        forEachElement(block.number, first, thread, [&](int i, int64_t at) {
          const int owner = (i * kThreads + thread) / kAtOnce;
          const int slot = thread % kAtOnce;
          write(at, {shared.values[owner][slot], shared.indices[owner][slot]});
        });
      });
    }
  }
};

void run(const gpu::Queue& queue, const ExtremesJob& job) {
  if (job.inner > 1) return gpu::forEach(queue, job.outer * job.inner, AcrossRows{{job}});
  int bits = 0;
  while (1 << bits < smaller<int64_t>(ceilDiv(job.length, kAtOnce), kThreads)) ++bits;
  job.x.byType([&]<class T>(T) {
    gpu::forEachBlock(queue, ceilDiv(job.outer << bits, kThreads), AlongRows<T>{{job}, bits});
  });
}

}  // namespace
}  // namespace graft::ops::tensor

GRAFT_GPU_JOB(tensor, ExtremesJob)
