#include "ops/gpu/product.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {
namespace {

constexpr int kSide = 16;  // the threads of a block form a square

struct alignas(16) Four {
  std::array<float, 4> at;
};

// A block has a square tile of the output, and each thread kFours * 4 of its rows and columns.
// While they multiply one slice of the depth from shared memory, the next is on its way there.
template <int kFours>
struct Tiled {
  static constexpr int kOwn = 4 * kFours;
  static constexpr int kTile = kSide * kOwn;
  static constexpr int kSlice = 4 * kThreads / kTile;

  // The last Four of a line is unused; it moves the lines to other banks.
  using Slice = std::array<std::array<Four, kTile / 4 + 1>, kSlice>;
  using Sums = std::array<std::array<float, kOwn>, kOwn>;

  struct Shared {
    std::array<Slice, 2> left, right;
  };

  // A tile's part of one matrix. Neighbouring threads read neighbouring elements.
  struct Operand {
    Array data;
    int64_t stride, size, depth;
    bool alongDepth;

    GRAFT_DEVICE int lineOf(int i) const { return alongDepth ? i % kSlice : i / kTile; }
    GRAFT_DEVICE int placeOf(int i) const { return alongDepth ? i / kSlice : i % kTile; }

    GRAFT_DEVICE Four read(int thread, int64_t first) const {
      Four values;
      GRAFT_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int64_t k = first + lineOf(thread + i * kThreads);
        const int64_t place = placeOf(thread + i * kThreads);
        const int64_t at = alongDepth ? place * stride + k : k * stride + place;
        values.at[i] = k < depth && place < size ? data[at] : 0;
      }
      return values;
    }

    GRAFT_DEVICE void stage(int thread, const Four& values, Slice& to) const {
      GRAFT_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int place = placeOf(thread + i * kThreads);
        to[lineOf(thread + i * kThreads)][place / 4].at[place % 4] = values.at[i];
      }
    }
  };

  Product p;

  GRAFT_DEVICE static void accumulate(int thread, const Slice& left, const Slice& right,
                                      Sums& sums) {
    GRAFT_UNROLL
    for (int k = 0; k < kSlice; ++k) {
      std::array<Four, kFours> a;
      std::array<Four, kFours> b;
      GRAFT_UNROLL
      for (int i = 0; i < kFours; ++i) {
        a[i] = left[k][thread / kSide + i * kSide];
        b[i] = right[k][thread % kSide + i * kSide];
      }
      GRAFT_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        GRAFT_UNROLL
        for (int j = 0; j < kOwn; ++j) {
          sums[i][j] = mulAdd(a[i / 4].at[i % 4], b[j / 4].at[j % 4], sums[i][j]);
        }
      }
    }
  }

  GRAFT_DEVICE void write(int thread, const Sums& sums, int64_t matrix, int64_t top,
                          int64_t start) const {
    const Array out = p.out.of(matrix / p.groups, matrix % p.groups);
    const auto placeOf = [](int own, int i) { return (own + i / 4 * kSide) * 4 + i % 4; };
    GRAFT_UNROLL
    for (int i = 0; i < kOwn; ++i) {
      const int64_t row = top + placeOf(thread / kSide, i);
      if (row >= p.rows) continue;
      const float bias = p.bias ? p.bias[matrix % p.groups * p.rows + row] : 0;
      GRAFT_UNROLL
      for (int j = 0; j < kOwn; ++j) {
        const int64_t column = start + placeOf(thread % kSide, j);
        if (column < p.columns) out.set(row * p.out.rowStride + column, sums[i][j] + bias);
      }
    }
  }

  GRAFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    const int64_t down = ceilDiv(p.rows, kTile);
    const int64_t across = ceilDiv(p.columns, kTile);
    const int64_t top = block.number % down * kTile;
    const int64_t start = block.number / down % across * kTile;
    const int64_t matrix = block.number / down / across;
    const Operand left{p.left.of(matrix / p.groups, matrix % p.groups) + top * p.left.rowStride,
                       p.left.rowStride, p.rows - top, p.depth, true};
    const Operand right{p.right.of(matrix / p.groups, matrix % p.groups) +
                            start * (p.transposed ? p.right.rowStride : 1),
                        p.right.rowStride, p.columns - start, p.depth, p.transposed};
    Local<Sums> sums{};
    int turn = 0;
    for (int64_t first = 0; first < p.depth + kSlice; first += kSlice, turn = 1 - turn) {
      block.step([&](int thread) {
        const Four a = left.read(thread, first);
        const Four b = right.read(thread, first);
        if (first > 0) {
          accumulate(thread, shared.left[1 - turn], shared.right[1 - turn], sums[thread]);
        }
        left.stage(thread, a, shared.left[turn]);
        right.stage(thread, b, shared.right[turn]);
      });
    }
    block.step([&](int thread) { write(thread, sums[thread], matrix, top, start); });
  }

  static int64_t blocksFor(const Product& p) {
    return p.images * p.groups * ceilDiv(p.rows, kTile) * ceilDiv(p.columns, kTile);
  }
};

// A thread for each element, where a tile would be nearly empty.
struct Narrow {
  Product p;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t column = i % p.columns;
    const int64_t row = i / p.columns % p.rows;
    const int64_t group = i / p.columns / p.rows % p.groups;
    const int64_t image = i / p.columns / p.rows / p.groups;
    const Array left = p.left.of(image, group) + row * p.left.rowStride;
    const Array right = p.right.of(image, group) + column * (p.transposed ? p.right.rowStride : 1);
    const int64_t step = p.transposed ? 1 : p.right.rowStride;
    float sum = 0;
    for (int64_t k = 0; k < p.depth; ++k) sum = mulAdd(left[k], right[k * step], sum);
    p.out.of(image, group)
        .set(row * p.out.rowStride + column, sum + (p.bias ? p.bias[group * p.rows + row] : 0));
  }
};

}  // namespace

void multiply(const Queue& queue, const Product& p) {
  // Large tiles read less, but there must be enough of them for every multiprocessor.
  constexpr int64_t kEnoughBlocks = 128;
  if (p.rows < 8 || p.columns < 8) {
    forEach(queue, p.images * p.groups * p.rows * p.columns, Narrow{p});
  } else if (smaller(p.rows, p.columns) > 64 && Tiled<2>::blocksFor(p) >= kEnoughBlocks) {
    forEachBlock(queue, Tiled<2>::blocksFor(p), Tiled<2>{p});
  } else {
    forEachBlock(queue, Tiled<1>::blocksFor(p), Tiled<1>{p});
  }
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
