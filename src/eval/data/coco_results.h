// COCO's results files, which hold what some other program has detected.
#pragma once

#include "eval/data/dataset.h"

namespace graft::eval {

struct StoredResults {
  /// For each picture of the data set.
  std::vector<Objects> objects;
  /// What all of them have.
  bool boxes = true;
  bool masks = true;
  int64_t keypoints = 0;
};

/// Whether it is JSON with a list at the top. A Paddle graph has an object there.
bool isResultsFile(const std::filesystem::path& file);

/// Throws unless `dataset` is from a COCO file that has their images and categories.
StoredResults readResults(const std::filesystem::path& file, const Dataset& dataset);

}  // namespace graft::eval
