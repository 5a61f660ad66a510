// Threads split the rows of a whole batch, but kernels work within one image.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace graft::engine::cpu {

/// Cuts the rows from `begin` up to `end` where an image ends, and after `maximum`.
class RowRanges {
 public:
  struct Part {
    int64_t image;
    int64_t first;
    int64_t last;

    int64_t count() const { return last - first; }
  };

  RowRanges(int64_t begin, int64_t end, int64_t height, int64_t maximum = INT64_MAX)
      : begin_(begin), end_(end), height_(height), maximum_(maximum) {}

  std::optional<Part> next() {
    if (begin_ >= end_) return std::nullopt;
    const int64_t first = begin_ % height_;
    const int64_t count = std::min({maximum_, height_ - first, end_ - begin_});
    const Part part{begin_ / height_, first, first + count};
    begin_ += count;
    return part;
  }

 private:
  int64_t begin_;
  int64_t end_;
  int64_t height_;
  int64_t maximum_;
};

}  // namespace graft::engine::cpu
