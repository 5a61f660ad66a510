#include "ops/gpu/transpose.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {
namespace {

// A tile goes through shared memory, so that both the reads and the writes are coalesced.
template <class T>
struct Transpose {
  static constexpr int kTile = 32;
  static constexpr int kRowsAtOnce = kThreads / kTile;

  using Shared = std::array<std::array<T, kTile + 4 / sizeof(T)>, kTile>;

  const T* from;
  T* to;
  int64_t rows, columns;

  GRAFT_DEVICE void operator()(const Block& block, Shared& tile) const {
    const int64_t across = ceilDiv(columns, kTile);
    const int64_t down = ceilDiv(rows, kTile);
    const int64_t left = block.number % across * kTile;
    const int64_t top = block.number / across % down * kTile;
    const int64_t matrix = block.number / across / down * rows * columns;
    const auto forEachPlace = [&](const auto& visit) {
      block.step([&](int thread) {
        GRAFT_UNROLL
        for (int i = 0; i < kTile; i += kRowsAtOnce) visit(i + thread / kTile, thread % kTile);
      });
    };
    const auto inside = [&](int y, int x) { return top + y < rows && left + x < columns; };
    forEachPlace([&](int y, int x) {
      if (inside(y, x)) tile[y][x] = from[matrix + (top + y) * columns + left + x];
    });
    forEachPlace([&](int x, int y) {
      if (inside(y, x)) to[matrix + (left + x) * rows + top + y] = tile[y][x];
    });
  }
};

}  // namespace

template <class T>
Scratch<T> transposed(const Queue& queue, const T* from, int64_t count, int64_t rows,
                      int64_t columns) {
  constexpr int kTile = Transpose<T>::kTile;
  auto copy = queue.scratch<T>(count * rows * columns);
  forEachBlock(queue, count * ceilDiv(rows, kTile) * ceilDiv(columns, kTile),
               Transpose<T>{from, copy.get(), rows, columns});
  return copy;
}

template Scratch<float> transposed(const Queue&, const float*, int64_t, int64_t, int64_t);
template Scratch<Half> transposed(const Queue&, const Half*, int64_t, int64_t, int64_t);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
