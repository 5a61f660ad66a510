// The metrics of OCR. docs/ocr.md defines them.
#pragma once

#include <span>

#include "eval/text/labels.h"
#include "graft/text_line.h"

namespace graft::eval {

/// How many there are, how many were found, and how many of those are right.
struct Hits {
  int64_t labelled = 0;
  int64_t found = 0;
  int64_t right = 0;

  /// Each is 0 where it has no denominator.
  double recall() const { return shareOf(right, labelled); }
  double precision() const { return shareOf(right, found); }
  double hmean() const { return shareOf(2 * right, labelled + found); }

 private:
  static double shareOf(int64_t part, int64_t all) {
    return all == 0 ? 0 : static_cast<double>(part) / static_cast<double>(all);
  }
};

struct TextTally {
  /// One picture.
  void add(std::span<const TextLabel> labels, std::span<const TextLine> lines);

  Hits words;
  Hits boxes;
};

}  // namespace graft::eval
