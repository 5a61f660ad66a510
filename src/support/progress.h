#pragma once

#include <cstddef>

#include "support/stopwatch.h"

namespace graft {

/// A progress bar on standard error. It draws nothing unless that is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void show(size_t done, size_t total);
  /// Frees the line for other output, until the next show().
  void erase();

 private:
  bool enabled_;
  bool visible_ = false;
  size_t total_ = 0;
  size_t first_ = 0;  // what was done when `watch_` started
  Stopwatch watch_;
};

}  // namespace graft
