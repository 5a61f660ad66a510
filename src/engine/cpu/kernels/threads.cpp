#include "engine/cpu/kernels/threads.h"

#include <bit>
#include <chrono>
#include <thread>

#include "graft/op/call.h"

namespace graft::engine::cpu {

int64_t PoolSize::find(const OrtApi& api, OrtKernelContext* context) {
  using Clock = std::chrono::steady_clock;
  static const int64_t kLimit = std::max(std::thread::hardware_concurrency(), 1U);
  const uint64_t run = ++runs_;
  if (given_ || count_ == kLimit || !std::has_single_bit(run) ||
      (run > 2 && std::countr_zero(run) % 3 != 0)) {
    return count_;
  }
  const auto deadline = Clock::now() + std::chrono::milliseconds(1);
  std::atomic<int64_t> arrived = 0;
  op::detail::parallelFor(api, context, kLimit, [&](int64_t) {
    if (Clock::now() < deadline) ++arrived;
    while (arrived < kLimit && Clock::now() < deadline) std::this_thread::yield();
  });
  return count_ = std::max<int64_t>(count_, arrived);
}

int64_t Threads::tasksFor(int64_t items, int64_t cycles) const {
  // Below this, handing a task over costs more than it saves.
  const double minimum = team_ == nullptr ? 8000 : 3000;
  const double worth = static_cast<double>(items) * static_cast<double>(cycles) / minimum;
  return std::min(items,
                  static_cast<int64_t>(std::clamp(worth, 1.0, static_cast<double>(enoughTasks()))));
}

void Threads::run(int64_t tasks, Job job) const {
  if (context_ == nullptr || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) job.call(job.body, task);
  } else if (team_ != nullptr) {
    team_->run(tasks, job);
  } else {
    op::detail::parallelFor(*api_, context_, tasks,
                            [&](int64_t task) { job.call(job.body, task); });
  }
}

}  // namespace graft::engine::cpu
