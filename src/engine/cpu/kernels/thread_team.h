// A fork-join team that lasts for a whole run. A parallel loop of ORT's for each layer would cost
// several microseconds, as much as many layers of a small network take.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>

namespace graft::engine::cpu {

struct Job {
  template <class Body>
  static Job of(const Body& body) {
    return {&body, [](const void* own, int64_t task) { (*static_cast<const Body*>(own))(task); }};
  }

  const void* body;
  void (*call)(const void* body, int64_t task);
};

/// The first thread to join leads, and the others help until it is done. No thread waits for
/// another to join, so any of them may come late or never.
class ThreadTeam {
 public:
  /// `size` is the number of threads that are expected.
  explicit ThreadTeam(int64_t size);

  /// Only the leader calls lead().
  template <class Lead>
  void join(const Lead& lead) {
    if (const int64_t seat = joined_++; seat > 0) return help(seat);
    try {
      lead();
    } catch (...) {
      over_ = true;
      throw;
    }
    over_ = true;
  }

  /// For the leader, outside a task. It waits for all tasks, and throws if one did.
  void run(int64_t tasks, Job job);

 private:
  static constexpr int64_t kMaxQueues = 32;

  /// A work-stealing range of tasks: its owner takes them from the front, and others from the back.
  /// So a thread has about the same pixels in each layer, and finds them in its cache.
  struct alignas(64) Queue {
    std::atomic<uint64_t> range = 0;

    /// -1 if there is none.
    int64_t take(bool front);
  };

  void help(int64_t seat);
  /// Whether it found a task.
  bool call(int64_t seat);

  std::array<Queue, kMaxQueues> queues_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  /// It holds while a task is unfinished.
  Job job_{};
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  alignas(64) std::atomic<bool> over_ = false;
  std::atomic<int64_t> joined_ = 0;
  int64_t count_;
};

}  // namespace graft::engine::cpu
