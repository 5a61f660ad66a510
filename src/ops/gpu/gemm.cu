#include "ops/gpu/gemm.h"

#include "ops/gpu/gemm_cores.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {
namespace {

constexpr int64_t kMinSplitDepth = 128;

int64_t tilesOf(const Gemm& g, int tile) {
  return g.images * g.groups * ceilDiv(g.m, tile) * ceilDiv(g.n, tile);
}

template <class Out, size_t kRun>
GRAFT_DEVICE void writeRun(std::array<float, kRun> sums, float bias, Out* to, int64_t room) {
  GRAFT_UNROLL
  for (size_t i = 0; i < kRun; ++i) sums[i] += bias;
  Pack<Out, kRun>::of(sums).write(to, room);
}

// A block has a tile of C, and `depth` of k. While it multiplies one slice from shared memory, the
// next is on its way there.
template <class Core>
struct Tiled {
  using T = typename Core::Element;
  using Input = typename Core::Input;

  static constexpr int kTile = Core::kTile;
  static constexpr int kResident = kTile > 64 ? 2 : 3;
  static constexpr int kSlice = kPacksDeep * Input::kSize;
  static constexpr int kRowsAtOnce = kThreads / kPacksDeep;

  using Inputs = std::array<Input, kTile / kRowsAtOnce>;

  struct Shared {
    std::array<typename Core::Slice, 2> a, b;
  };

  // A tile's rows of A or B.
  struct Operand {
    const T* data;
    int64_t stride;
    int rows;

    GRAFT_DEVICE Inputs read(int thread, int64_t first, int64_t end) const {
      const int64_t k = first + thread % kPacksDeep * Input::kSize;
      Inputs values{};
      GRAFT_UNROLL
      for (int i = 0; i < kTile / kRowsAtOnce; ++i) {
        const int row = thread / kPacksDeep + i * kRowsAtOnce;
        if (row < rows && k < end) values[i] = Input::read(data + (row * stride + k), end - k);
      }
      return values;
    }
  };

  Gemm g;
  int64_t depth;
  // Where k is split, each part has a C of its own, this far after the last.
  int64_t partStride;

  GRAFT_DEVICE Operand operandOf(const Matrices& all, int64_t matrix, int64_t first,
                                 int64_t rows) const {
    return {all.of(matrix / g.groups, matrix % g.groups).template as<T>() + first * all.rowStride,
            all.rowStride, static_cast<int>(smaller<int64_t>(rows - first, kTile))};
  }

  GRAFT_DEVICE static void stage(int thread, const Inputs& values, typename Core::Slice& to) {
    GRAFT_UNROLL
    for (int i = 0; i < kTile / kRowsAtOnce; ++i) {
      Core::stage(values[i], thread / kPacksDeep + i * kRowsAtOnce, thread % kPacksDeep, to);
    }
  }

  template <class Out>
  GRAFT_DEVICE void write(int thread, const typename Core::Sums& sums, Out* c, Array bias, int rows,
                          int columns) const {
    Core::forEachRun(thread, sums, [&](int row, int column, auto run) {
      if (row >= rows || column >= columns) return;
      writeRun(run, bias ? bias[row] : 0, c + (row * g.c.rowStride + column), columns - column);
    });
  }

  GRAFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    const int64_t down = ceilDiv(g.m, kTile);
    const int64_t across = ceilDiv(g.n, kTile);
    const int64_t top = block.number % down * kTile;
    const int64_t left = block.number / down % across * kTile;
    const int64_t matrix = block.number / down / across % (g.images * g.groups);
    const int64_t part = block.number / down / across / (g.images * g.groups);
    const Operand a = operandOf(g.a, matrix, top, g.m);
    const Operand b = operandOf(g.b, matrix, left, g.n);
    const int64_t begin = part * depth;
    const int64_t end = smaller(begin + depth, g.k);
    Local<typename Core::Sums> sums{};
    int turn = 0;
    for (int64_t first = begin; first < end + kSlice; first += kSlice, turn = 1 - turn) {
      block.step([&](int thread) {
        const Inputs nextA = a.read(thread, first, end);
        const Inputs nextB = b.read(thread, first, end);
        if (first > begin) {
          Core::accumulate(thread, shared.a[1 - turn], shared.b[1 - turn], sums[thread]);
        }
        stage(thread, nextA, shared.a[turn]);
        stage(thread, nextB, shared.b[turn]);
      });
    }
    const Array c = g.c.of(matrix / g.groups, matrix % g.groups) +
                    (part * partStride + top * g.c.rowStride + left);
    const Array bias = g.bias + (matrix % g.groups * g.m + top);
    block.step([&](int thread) {
      if (c.isHalf()) return write(thread, sums[thread], c.as<Half>(), bias, a.rows, b.rows);
      write(thread, sums[thread], c.as<float>(), bias, a.rows, b.rows);
    });
  }
};

// In a fixed order, so that results repeat. A thread has one pack of a row.
struct AddParts {
  static constexpr int kSize = Pack<float>::kSize;

  Gemm g;
  const float* sums;
  int64_t parts, partStride;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t line = i / ceilDiv(g.n, kSize);
    const int64_t column = i % ceilDiv(g.n, kSize) * kSize;
    const int64_t row = line % g.m;
    const int64_t matrix = line / g.m;
    std::array<float, kSize> total{};
    for (int64_t part = 0; part < parts; ++part) {
      const auto values =
          Pack<float>::read(sums + part * partStride + line * g.n + column, g.n - column);
      GRAFT_UNROLL
      for (int j = 0; j < kSize; ++j) total[j] += values[j];
    }
    const Array c = g.c.of(matrix / g.groups, matrix % g.groups) + (row * g.c.rowStride + column);
    const float bias = g.bias ? g.bias[matrix % g.groups * g.m + row] : 0;
    if (c.isHalf()) return writeRun(total, bias, c.as<Half>(), g.n - column);
    writeRun(total, bias, c.as<float>(), g.n - column);
  }
};

// Split-K: where the tiles are too few to fill the GPU, several blocks share one.
int64_t partsOf(const Gemm& g, int tile, int64_t enoughBlocks) {
  return larger<int64_t>(smaller(enoughBlocks / tilesOf(g, tile), g.k / kMinSplitDepth), 1);
}

template <class Core>
void multiplyWith(const Queue& queue, const Gemm& g, int64_t enoughBlocks) {
  const int64_t tiles = tilesOf(g, Core::kTile);
  const int64_t parts = partsOf(g, Core::kTile, enoughBlocks);
  if (parts == 1) return forEachBlock(queue, tiles, Tiled<Core>{g, g.k, 0});
  const int64_t size = g.images * g.groups * g.m * g.n;
  const auto sums = queue.scratch<float>(parts * size);
  Gemm partial = g;
  partial.c = {sums.get(), g.n, g.groups * g.m * g.n, g.m * g.n};
  partial.bias = {};
  const int64_t depth = roundUp(ceilDiv(g.k, parts), Tiled<Core>::kSlice);
  forEachBlock(queue, parts * tiles, Tiled<Core>{partial, depth, size});
  forEach(queue, size / g.n * ceilDiv(g.n, AddParts::kSize), AddParts{g, sums.get(), parts, size});
}

// Large tiles read less, but every multiprocessor must get one.
template <class Large, class Small>
void multiplyAs(const Queue& queue, const Gemm& g) {
  const int64_t units = multiprocessors();
  const int64_t blocks = tilesOf(g, Large::kTile) * partsOf(g, Large::kTile, 2 * units);
  if (smaller(g.m, g.n) > Small::kTile && blocks >= units * 3 / 4) {
    return multiplyWith<Large>(queue, g, 2 * units);
  }
  multiplyWith<Small>(queue, g, 4 * units);
}

}  // namespace

void multiply(const Queue& queue, const Gemm& g) {
  if (tilesOf(g, 1) == 0) return;
  if constexpr (kHasTensorCores) {
    if (g.a.data.isHalf() && g.k > 16) return multiplyAs<TensorCore<128>, TensorCore<64>>(queue, g);
  }
  g.a.data.byType([&]<class T>(T) { multiplyAs<FmaCore<T, 128>, FmaCore<T, 64>>(queue, g); });
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
