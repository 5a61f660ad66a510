// The text files of YOLO labels: a line for each box, polygon or pose.
#pragma once

#include "eval/data/readers.h"

namespace graft::eval {

class YoloLabels {
 public:
  /// `classes` is 0 if it is not known. `numbersEach` is 2 or 3, or 0 if it is not known.
  YoloLabels(int64_t classes, int64_t keypoints, int64_t numbersEach)
      : classes_(classes), keypoints_(keypoints), numbersEach_(numbersEach) {}

  /// In fractions of the picture. Throws with the file and the line.
  Objects read(const std::filesystem::path& file);
  void report(Warnings& warnings) const;

 private:
  Object toObject(std::span<const double> numbers) const;

  int64_t classes_, keypoints_, numbersEach_;
  Flaws repeated_, empty_;
};

}  // namespace graft::eval
