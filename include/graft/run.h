// What the runs of a Detector and of an Ocr over files share.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace graft {

struct DrawOptions {
  /// Where the pictures and videos with their results go; empty for no drawing.
  std::filesystem::path folder;
  /// A font for the labels; empty for the built-in one.
  std::filesystem::path font;
};

struct RunSummary {
  /// Each frame of a video counts as one.
  size_t images = 0;
  size_t failures = 0;
  size_t detections = 0;
  /// Several batches are under way at once, so the stages add up to more than `seconds`.
  double seconds = 0;
  double prepareSeconds = 0;
  double inferSeconds = 0;
  double drawSeconds = 0;
  /// They count the files in the folders that were skipped.
  std::vector<std::string> warnings{};
};

}  // namespace graft
