// The (box, class) pairs of one image that passed the score threshold, and their ranking.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace graft::ops::nms {

struct Candidate {
  float score;
  int32_t box;
  int32_t label;
};

/// Which index decides between equal scores; the lower one wins. The other index comes next.
enum class TieOrder : uint8_t { kBoxFirst, kClassFirst };

/// Each candidate is one 64-bit key whose rising order is the order of rank. NMS usually stops
/// after a small part of the list, so the keys are radix-sorted only as far as they are read.
class Candidates {
 public:
  /// The most that one call of next() returns.
  static constexpr size_t kChunk = 64;

  /// Throws std::invalid_argument if a box index and a class index do not fit 32 bits together.
  Candidates(int64_t boxes, int64_t classes, TieOrder order);

  int64_t classes() const { return classes_; }

  /// Makes room for `count` calls of add().
  void reserveMore(size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
  }

  /// Each pair may be added once, and not after next(). `score` is not NaN.
  void add(float score, int64_t box, int64_t label) {
    const uint32_t rank = flip(std::bit_cast<uint32_t>(score + 0.0F));  // the sum turns -0 into 0
    keys_[size_++] = uint64_t{rank} << 32 | static_cast<uint64_t>(box) << boxShift_ |
                     static_cast<uint64_t>(label) << labelShift_;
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

  /// Maps the bits of falling floats to rising integers, and back.
  static uint32_t flip(uint32_t bits) { return (bits >> 31) != 0 ? bits : bits ^ 0x7FFFFFFFU; }

  void grow(size_t needed);
  void split(Range range);

  int64_t classes_;
  int boxShift_;
  int labelShift_;
  uint64_t boxMask_;
  uint64_t labelMask_;
  Keys keys_;
  Keys spare_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool started_ = false;
  std::vector<Range> pending_;  // the best range is last
};

}  // namespace graft::ops::nms
