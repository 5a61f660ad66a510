// What runs keep for later ones: plans, and memory for activations. Both are safe among threads.
#pragma once

#include <list>
#include <mutex>

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/plan/program.h"

namespace graft::engine::cpu {

/// The plans that were used last.
class Plans {
 public:
  static constexpr size_t kMost = 32;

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
class Arenas {
 public:
  /// All engines share these, and they go with the last engine.
  static std::shared_ptr<Arenas> shared();

  class Loan {
   public:
    Loan(Arenas& owner, int64_t floats);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    float* data() const { return arena_.front().data(); }

   private:
    Arenas& owner_;
    std::list<Floats> arena_;
  };

 private:
  std::mutex mutex_;
  std::list<Floats> idle_;
};

}  // namespace graft::engine::cpu
