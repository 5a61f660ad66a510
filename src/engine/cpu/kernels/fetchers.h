// A kernel that is bound by arithmetic has the memory's time to spare. It spends that on asking,
// a few cache lines at a time, for what comes next.
#pragma once

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/tensor.h"
#include "support/portable.h"
#include "support/simd.h"

namespace graft::engine::cpu {

/// The address may be anywhere.
GRAFT_ALWAYS_INLINE void fetchAt(uintptr_t address) {
  prefetchLine<2>(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// From about this size on, tensors are worth fetching ahead. On Intel's servers that is where the
/// second cache ends, as their third is slow.
inline int64_t farFloats() { return (simd::isIntelWithAvx512() ? 1 : 4) * cacheFloats(); }

class Fetchers {
 public:
  /// All is fetched after this many steps.
  explicit Fetchers(int64_t steps) : steps_(steps) {}

  /// `rows` may be absent.
  void add(Rows rows, int64_t count, int64_t length) {
    if (rows.data == nullptr || count <= 0 || length <= 0 || used_ == streams_.size()) return;
    if (rows.stride >= 0 && rows.stride < length + kLineFloats) {
      length += (std::exchange(count, 1) - 1) * rows.stride;
    }
    const int64_t lines = ceilDiv(length, kLineFloats);
    streams_[used_++] = {rows.data,
                         rows.stride,
                         count,
                         lines * kLineFloats,
                         ceilDiv(count * lines, steps_) * kLineFloats,
                         0};
  }

  /// `count` pixels of one image, from number `first` on in the order of its rows.
  void add(const Images& in, int64_t image, int64_t first, int64_t count) {
    const int64_t pixels = in.height * in.width;
    if (image >= in.count || first >= pixels ||
        (in.height > 1 && in.rowStride != in.width * in.pixelStride)) {
      return;
    }
    first = std::max<int64_t>(first, 0);
    add({in.at(image, 0, first), in.pixelStride}, std::min(count, pixels - first), in.channels);
  }

  /// Null if there is nothing to fetch.
  Fetchers* ifAny() { return used_ == 0 ? nullptr : this; }

  void step() {
    for (size_t i = 0; i < used_; ++i) {
      Stream& s = streams_[i];
      for (int64_t wanted = s.each; wanted > 0 && s.rows > 0;) {
        const float* row = s.row;
        const int64_t stop = std::min(s.at + wanted, s.length);
        for (int64_t at = s.at; at < stop; at += kLineFloats) prefetchLine<2>(row + at);
        wanted -= stop - s.at;
        s.at = stop;
        if (stop < s.length) break;
        s.at = 0;
        if (--s.rows > 0) s.row += s.stride;
      }
    }
  }

 private:
  struct Stream {
    const float* row;
    int64_t stride, rows;
    /// In floats, of whole lines.
    int64_t length, each, at;
  };

  int64_t steps_;
  size_t used_ = 0;
  std::array<Stream, 3> streams_;
};

}  // namespace graft::engine::cpu
