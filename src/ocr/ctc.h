// Greedy CTC decoding: from the best class at each step along a line to its text.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace graft::ocr {

struct Step {
  /// 0 is the blank.
  int64_t label;
  float score;
};

using CtcSteps = std::vector<Step>;

/// Continues a line with the steps of a piece that begins at its step `first`. Where the two
/// overlap, the seam lies at a blank that both have, so that no character is lost or doubled.
void splice(CtcSteps& line, std::span<const Step> piece, size_t first);

/// The characters: without blanks, and with each run of one class as its first step.
CtcSteps collapse(std::span<const Step> steps);

struct Reading {
  /// Without white space at either end.
  std::string text;
  /// 0 if there is no text.
  float score = 0;
};

/// `characters` has an entry for each class.
Reading decodeCtc(std::span<const Step> steps, std::span<const std::string> characters);

}  // namespace graft::ocr
