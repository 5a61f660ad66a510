// Software prefetching into L2, spread over the steps of a compute-bound kernel.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "ops/gemm/matrix.h"
#include "support/portable.h"

namespace graft::ops {

/// The address need not be valid.
GRAFT_ALWAYS_INLINE void prefetchL2(uintptr_t address) {
  prefetchLine<2>(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// One stream that an inner loop advances by `step` bytes per iteration.
struct PrefetchCursor {
  uintptr_t address = 0;
  uintptr_t step = 0;
  /// Between the addresses, if it prefetches several at once.
  uintptr_t gap = 0;

  GRAFT_ALWAYS_INLINE void fetch(uintptr_t places = 1, uintptr_t steps = 1) {
    for (uintptr_t place = 0; place < places; ++place) prefetchL2(address + place * gap);
    address += steps * step;
  }
};

/// Prefetches up to three matrices, a few cache lines per step.
class Prefetcher {
 public:
  /// All is prefetched after this many steps.
  explicit Prefetcher(int64_t steps) : steps_(steps) {}

  /// `rows` may be null.
  template <class T>
  void add(Matrix<T> rows, int64_t count, int64_t length) {
    if (rows.data == nullptr || count <= 0 || length <= 0 || used_ == streams_.size()) return;
    const int64_t stride = rows.stride * int64_t{sizeof(T)};
    length *= sizeof(T);
    if (stride >= 0 && stride < length + kLineBytes) {
      length += (std::exchange(count, 1) - 1) * stride;
    }
    const int64_t lines = ceilDiv(length, kLineBytes);
    streams_[used_++] = {.row = reinterpret_cast<uintptr_t>(rows.data),
                         .stride = stride,
                         .rows = count,
                         .length = lines * kLineBytes,
                         .perStep = ceilDiv(count * lines, steps_) * kLineBytes,
                         .at = 0};
  }

  /// Null if there is nothing to prefetch.
  Prefetcher* ifAny() { return used_ == 0 ? nullptr : this; }

  void step() {
    for (size_t i = 0; i < used_; ++i) {
      Stream& s = streams_[i];
      for (int64_t wanted = s.perStep; wanted > 0 && s.rows > 0;) {
        const uintptr_t row = s.row;
        const int64_t stop = std::min(s.at + wanted, s.length);
        for (int64_t at = s.at; at < stop; at += kLineBytes) prefetchL2(row + at);
        wanted -= stop - s.at;
        s.at = stop;
        if (stop < s.length) break;
        s.at = 0;
        s.row += s.stride;
        --s.rows;
      }
    }
  }

 private:
  /// Lengths are in bytes.
  struct Stream {
    uintptr_t row;
    int64_t stride, rows, length, perStep, at;
  };

  int64_t steps_;
  size_t used_ = 0;
  std::array<Stream, 3> streams_;
};

}  // namespace graft::ops
