#include "engine/cpu/kernels/threads.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "graft/op/call.h"

namespace graft::engine::cpu {

int64_t Threads::probe(const OrtApi& api, OrtKernelContext* context) {
  using Clock = std::chrono::steady_clock;
  const int64_t most = std::max(std::thread::hardware_concurrency(), 1U);
  const auto deadline = Clock::now() + std::chrono::milliseconds(4);
  std::atomic<int64_t> arrived = 0;
  op::detail::parallelFor(api, context, most, [&](int64_t) {
    if (Clock::now() < deadline) ++arrived;
    while (arrived < most && Clock::now() < deadline) std::this_thread::yield();
  });
  return std::max<int64_t>(arrived, 1);
}

int64_t Threads::tasksFor(int64_t items, int64_t cycles) const {
  constexpr double kLeastCycles = 8000;  // below this, handing a task over costs more than it saves
  const double worth = static_cast<double>(items) * static_cast<double>(cycles) / kLeastCycles;
  return std::min(items,
                  static_cast<int64_t>(std::clamp(worth, 1.0, static_cast<double>(enoughTasks()))));
}

void Threads::run(int64_t tasks, const void* body, void (*call)(const void*, int64_t)) const {
  for (int64_t task = 0; context_ == nullptr && task < tasks; ++task) call(body, task);
  if (context_ != nullptr)
    op::detail::parallelFor(api_, context_, tasks, [&](int64_t task) { call(body, task); });
}

}  // namespace graft::engine::cpu
