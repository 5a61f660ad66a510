// A candidate as one 64-bit key, whose rising order is the order of rank.
#pragma once

#include <bit>
#include <stdexcept>
#include <string>

#include "ops/common/maths.h"

namespace graft::ops::nms {

struct Candidate {
  float score;
  int32_t box;
  int32_t label;
};

/// Which index decides between equal scores; the lower one wins. The other index comes next.
enum class TieOrder : uint8_t { kBoxFirst, kClassFirst };

class Ranking {
 public:
  /// Throws std::invalid_argument if a box index and a class index do not fit 31 bits together.
  Ranking(int64_t boxes, int64_t classes, TieOrder order)
      : scoreShift_(bitsFor(boxes) + bitsFor(classes)),
        boxShift_(order == TieOrder::kBoxFirst ? bitsFor(classes) : 0),
        labelShift_(order == TieOrder::kBoxFirst ? 0 : bitsFor(boxes)),
        boxMask_((uint64_t{1} << bitsFor(boxes)) - 1),
        labelMask_((uint64_t{1} << bitsFor(classes)) - 1) {
    if (scoreShift_ > 31) {
      throw std::invalid_argument(std::to_string(boxes) + " boxes of " + std::to_string(classes) +
                                  " classes are too many: with each rounded up to a power of two, "
                                  "the limit is 2^31 scores per image");
    }
  }

  /// Those that hold a number below `count`.
  static int bitsFor(int64_t count) {
    return count > 1 ? static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))) : 0;
  }

  /// `score` is not NaN.
  GRAFT_HOST_DEVICE uint64_t keyOf(float score, int64_t box, int64_t label) const {
    const uint32_t rank = flip(__builtin_bit_cast(uint32_t, score + 0.0F));  // turns -0 into 0
    return uint64_t{rank} << scoreShift_ | static_cast<uint64_t>(box) << boxShift_ |
           static_cast<uint64_t>(label) << labelShift_;
  }

  GRAFT_HOST_DEVICE Candidate candidateOf(uint64_t key) const {
    return {__builtin_bit_cast(float, flip(static_cast<uint32_t>(key >> scoreShift_))),
            static_cast<int32_t>(key >> boxShift_ & boxMask_),
            static_cast<int32_t>(key >> labelShift_ & labelMask_)};
  }

 private:
  // Maps the bits of falling floats to rising integers, and back.
  GRAFT_HOST_DEVICE static uint32_t flip(uint32_t bits) {
    return (bits >> 31) != 0 ? bits : bits ^ 0x7FFFFFFFU;
  }

  int scoreShift_;
  int boxShift_;
  int labelShift_;
  uint64_t boxMask_;
  uint64_t labelMask_;
};

}  // namespace graft::ops::nms
