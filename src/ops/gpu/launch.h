// What .cu files are written in. nvcc, hipcc and, as the emulator, any C++ compiler take it.
//
// A kernel is a struct. Either it has `operator()(int64_t i)` and goes to forEach(), or the threads
// of a block work together: then it has `operator()(const Block&, Shared&)` and goes to
// forEachBlock(). The latter is written as steps, between which all threads meet. So no barrier
// can be missed or diverge, nothing but tensor_core.h depends on the width of a warp, and the
// emulator needs only a loop over the threads, whose order it varies.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "ops/common/maths.h"
#include "ops/gpu/queue.h"

#if defined(__CUDACC__) || defined(__HIPCC__)
#include "ops/gpu/hardware.h"
#else
#include "ops/gpu/emulator.h"
#endif

/// Defines run() of queue.h for one kind of job, by a function of that name in `space`.
#define GRAFT_GPU_JOB(space, Job)                                                              \
  template <>                                                                                  \
  void graft::ops::gpu::run<graft::ops::gpu::kThisDevice>(const graft::ops::gpu::Queue& queue, \
                                                          const graft::ops::space::Job& job) { \
    graft::ops::space::run(queue, job);                                                        \
  }

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// To fill a large GPU.
constexpr int64_t kEnoughThreads = int64_t{1} << 17;

template <class T>
using PerBlock = std::array<T, kThreads>;

/// Folds one value of each thread with `combine`, in a fixed order. All threads get the result.
template <class T, class Combine>
GRAFT_DEVICE T reduce(const Block& block, PerBlock<T>& values, const Combine& combine) {
  constexpr int kSide = 16;
  static_assert(kSide * kSide == kThreads);
  block.step([&](int thread) {
    for (int i = 1; i < kSide && thread < kSide; ++i) {
      values[thread] = combine(values[thread], values[thread + i * kSide]);
    }
  });
  T result = values[0];
  for (int i = 1; i < kSide; ++i) result = combine(result, values[i]);
  return result;
}

/// Replaces each value by the fold of those up to it, within its run of `width` threads, which
/// is a power of two.
template <class T, class Combine>
GRAFT_DEVICE void scan(const Block& block, PerBlock<T>& values, int width, const Combine& combine) {
  Local<T> next;
  for (int reach = 1; reach < width; reach *= 2) {
    block.step([&](int thread) {
      const bool first = (thread & (width - 1)) < reach;
      next[thread] = first ? values[thread] : combine(values[thread - reach], values[thread]);
    });
    block.step([&](int thread) { values[thread] = next[thread]; });
  }
}

/// How many threads take turns at each of `lists` pieces of work, whose sizes only the device
/// knows: enough to fill a GPU, and not one for each of the `longest` items that there might be.
inline int64_t lanesFor(int64_t lists, int64_t longest) {
  return smaller(longest, roundUp(ceilDiv(kEnoughThreads, larger<int64_t>(lists, 1)), 64));
}

template <class T>
struct Upload {
  static constexpr int64_t kLimit = 32;
  std::array<T, kLimit> values;
  T* to;

  GRAFT_DEVICE void operator()(int64_t i) const { to[i] = values[i]; }
};

/// A small table on the device. It travels as a kernel's argument, so nothing waits for a copy.
template <class T>
Scratch<T> upload(const Queue& queue, std::span<const T> values) {
  auto table = queue.scratch<T>(std::ssize(values));
  for (int64_t first = 0; first < std::ssize(values); first += Upload<T>::kLimit) {
    const int64_t count = smaller(Upload<T>::kLimit, std::ssize(values) - first);
    Upload<T> part{{}, table.get() + first};
    std::memcpy(part.values.data(), values.data() + first, count * sizeof(T));
    forEach(queue, count, part);
  }
  return table;
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
