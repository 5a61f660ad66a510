// ORT's threads, as the kernels use them.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/thread_team.h"

namespace graft::engine::cpu {

/// ORT has no call that gives the size of its pool, so this counts the threads that take a task
/// within a millisecond. The pool may be busy just then, so it counts again, ever more rarely.
class PoolSize {
 public:
  /// 0 if the user has not said.
  explicit PoolSize(int64_t given) : count_(std::max<int64_t>(given, 1)), given_(given > 0) {}

  /// Call it once in each run.
  int64_t find(const OrtApi& api, OrtKernelContext* context);

 private:
  std::atomic<int64_t> count_;
  std::atomic<uint64_t> runs_ = 0;
  bool given_;
};

class Threads {
 public:
  /// The calling thread does everything.
  Threads() = default;
  /// `count` only decides how finely work is cut. No result depends on it.
  Threads(const OrtApi& api, OrtKernelContext* context, int64_t count)
      : api_(&api), context_(context), count_(count) {}

  /// Calls body(threads) with threads that wait, spinning, for its tasks until it returns.
  template <class Body>
  void together(const Body& body) const {
    ThreadTeam team(count_);
    Threads joined = *this;
    joined.team_ = &team;
    forEach(count_, [&](int64_t) { team.join([&] { body(joined); }); });
  }

  int64_t count() const { return count_; }
  /// The fewest tasks that keep all threads busy to about the end.
  int64_t enoughTasks() const { return count_ == 1 ? 1 : 4 * count_; }

  /// Calls body(0) to body(tasks - 1), and waits.
  template <class Body>
  void forEach(int64_t tasks, const Body& body) const {
    run(tasks, Job::of(body));
  }

  /// Calls body(first, last) on ranges that cover `items`, each of which takes about `cycles`.
  template <class Body>
  void split(int64_t items, int64_t cycles, const Body& body) const {
    const int64_t tasks = tasksFor(items, cycles);
    forEach(tasks, [&](int64_t task) {
      body(firstOfPart(items, tasks, task), firstOfPart(items, tasks, task + 1));
    });
  }

  int64_t tasksFor(int64_t items, int64_t cycles) const;

 private:
  void run(int64_t tasks, Job job) const;

  const OrtApi* api_ = nullptr;
  OrtKernelContext* context_ = nullptr;
  int64_t count_ = 1;
  ThreadTeam* team_ = nullptr;
};

}  // namespace graft::engine::cpu
