#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace graft {

inline size_t coreCount() { return std::max(1U, std::thread::hardware_concurrency()); }

/// Runs tasks in the order of submission. On destruction it drops those that have not started.
class WorkerPool {
 public:
  explicit WorkerPool(size_t threads) {
    for (size_t i = 0; i < threads; ++i) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  template <class Task>
  auto submit(Task task) {
    auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
    auto future = packaged->get_future();
    const std::scoped_lock lock(mutex_);
    tasks_.emplace_back([packaged] { (*packaged)(); });
    waiting_.notify_one();
    return future;
  }

 private:
  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      waiting_.wait(lock, stop, [&] { return !tasks_.empty(); });
      if (stop.stop_requested()) return;
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any waiting_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> workers_;  // last, so that they stop before the rest is destroyed
};

/// work(0) to work(count - 1) run on the workers, a few ahead, and take(i, result) on this thread,
/// in order.
template <class Work, class Take>
void forEachInOrder(size_t count, size_t workers, const Work& work, const Take& take) {
  WorkerPool pool(workers);
  std::deque<std::future<decltype(work(0))>> pending;
  for (size_t next = 0, done = 0; done < count; pending.pop_front()) {
    for (; next < count && pending.size() < 2 * workers; ++next) {
      pending.push_back(pool.submit([&work, next] { return work(next); }));
    }
    take(done++, pending.front().get());
  }
}

}  // namespace graft
