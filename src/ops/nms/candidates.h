// The (box, class) pairs of one image that passed the score threshold, and their ranking.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/nms/ranking.h"

namespace graft::ops::nms {

/// NMS usually stops after a small part of the list, so the keys are radix-sorted only as far as
/// they are read.
class Candidates {
 public:
  /// The most that one call of next() returns.
  static constexpr size_t kChunk = 64;

  Candidates(int64_t boxes, int64_t classes, TieOrder order)
      : classes_(classes), ranking_(boxes, classes, order) {}

  int64_t classes() const { return classes_; }

  /// Makes room for `count` calls of add().
  void reserveMore(size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
  }

  /// Each pair may be added once, and not after next(). `score` is not NaN.
  void add(float score, int64_t box, int64_t label) {
    keys_[size_++] = ranking_.keyOf(score, box, label);
  }

  /// Writes the best candidates not yet returned, best first. Returns 0 when none are left.
  size_t next(std::span<Candidate, kChunk> out);

 private:
  /// Keys that are all worse than those before `begin` and better than those from `end`.
  struct Range {
    size_t begin;
    size_t end;
    /// It fits a chunk, and no key is far from its place.
    bool nearlySorted;
  };
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would zero what is about to be written.
  using Keys = std::unique_ptr<uint64_t[]>;

  void grow(size_t needed);
  void split(Range range);

  int64_t classes_;
  Ranking ranking_;
  Keys keys_;
  Keys spare_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool started_ = false;
  std::vector<Range> pending_;  // the best range is last
};

}  // namespace graft::ops::nms
