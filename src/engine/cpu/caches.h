// What runs keep for later ones: plans, and memory for activations. Both are safe among threads.
#pragma once

#include <list>
#include <mutex>

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/plan/program.h"

namespace graft::engine::cpu {

/// The most recently used plans.
class PlanCache {
 public:
  static constexpr size_t kLimit = 32;

  std::shared_ptr<const Plan> find(const Program& program, std::span<const Feed> feeds,
                                   int64_t threads);

 private:
  struct Entry {
    std::vector<Dims> dims;
    /// Of each input that decides shapes.
    std::vector<std::string> contents;
    int64_t threads;
    std::shared_ptr<const Plan> plan;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

/// An arena for each run that goes on at one time. Arenas only grow.
class ArenaPool {
 public:
  /// All engines share these, and they go with the last engine.
  static std::shared_ptr<ArenaPool> shared();

  class Loan {
   public:
    Loan(ArenaPool& owner, int64_t bytes);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    std::byte* data() const { return arena_.front().data(); }

   private:
    ArenaPool& owner_;
    std::list<AlignedBytes> arena_;
  };

 private:
  std::mutex mutex_;
  std::list<AlignedBytes> idle_;
};

}  // namespace graft::engine::cpu
