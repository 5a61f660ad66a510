#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace graft {

/// What was compared before a model was written.
struct Verification {
  /// False if the models were not run.
  bool done = false;
  std::vector<int64_t> batchSizes;
  /// The largest absolute difference from the original in any compared tensor.
  double largestDifference = 0;
  /// Detections that were held against the rules of NMS.
  int64_t detections = 0;
  /// What could not be checked.
  std::vector<std::string> unchecked;
};

}  // namespace graft
