#include "engine/cpu/kernels/thread_team.h"

#include <thread>

#include "engine/cpu/kernels/tensor.h"
#include "support/simd.h"

#include <hwy/cache_control.h>

namespace graft::engine::cpu {
namespace {

// After a few microseconds, other threads get the core: one of them may be what this waits for.
void wait(int64_t& turns) {
  constexpr int64_t kSpins = 200;
  if (++turns > kSpins) {
    std::this_thread::yield();
  } else {
#ifdef __aarch64__
    asm volatile("isb");  // Highway's `yield` takes no time on a core with one thread
#else
    hwy::Pause();
#endif
  }
}

}  // namespace

ThreadTeam::ThreadTeam(int64_t size) : count_(std::clamp<int64_t>(size, 1, kMaxQueues)) {}

// The first task is in the upper half, and the end in the lower.
int64_t ThreadTeam::Queue::take(bool front) {
  for (uint64_t seen = range;;) {
    const auto first = static_cast<int64_t>(seen >> 32);
    const auto end = static_cast<int64_t>(seen & UINT32_MAX);
    if (first == end) return -1;
    if (range.compare_exchange_weak(seen, front ? seen + (uint64_t{1} << 32) : seen - 1)) {
      return front ? first : end - 1;
    }
  }
}

bool ThreadTeam::call(int64_t seat) {
  int64_t done = 0;
  for (int64_t i = 0; i < count_; ++i) {
    Queue& queue = queues_[(seat + i) % count_];
    for (int64_t task = queue.take(i == 0); task >= 0; task = queue.take(i == 0), ++done) {
      try {
        if (!failed_) job_.call(job_.body, task);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
    }
  }
  if (done > 0) unfinished_ -= done;
  return done > 0;
}

void ThreadTeam::help(int64_t seat) {
  for (int64_t turns = 0; !over_; wait(turns)) {
    if (call(seat)) turns = 0;
  }
}

void ThreadTeam::run(int64_t tasks, Job job) {
  if (tasks > INT32_MAX) fail("a step has ", tasks, " tasks");
  job_ = job;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int64_t i = count_ - 1; i >= 0; --i) {
    queues_[i].range.store(firstOfPart(tasks, count_, i) << 32 | firstOfPart(tasks, count_, i + 1),
                           std::memory_order_release);
  }
  call(0);
  for (int64_t turns = 0; unfinished_ > 0;) wait(turns);
  if (failed_) std::rethrow_exception(error_);
}

}  // namespace graft::engine::cpu
