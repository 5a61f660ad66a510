#pragma once

#include "detect/names.h"
#include "graft/detection.h"
#include "support/files.h"

namespace graft::eval {

/// A file of results as pycocotools reads it. It is written as they come, and appears when
/// finished.
class CocoResultsFile {
 public:
  /// Of the model. `classes` may be 0, and `names` empty.
  CocoResultsFile(const std::filesystem::path& file, int64_t classes, const detect::Names& names);

  /// The image's id is its stem, as a number if it is one.
  void add(const std::string& stem, std::span<const Detection> detections);
  void finish();

 private:
  int64_t categoryOf(int classId) const;

  AtomicFile file_;
  /// Empty unless the model has COCO's classes.
  std::vector<int64_t> categories_;
  bool isEmpty_ = true;
};

}  // namespace graft::eval
