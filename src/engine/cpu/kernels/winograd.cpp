// Winograd's minimal filtering, for tiles of 4x4 outputs of a 3x3 convolution.
//
// With stride 1 an axis is F(4, 3), at the points 0, +-a, +-b and infinity. With stride 2 the even
// inputs meet the outer two weights, which is F(4, 2) at +-a, +-b and infinity, and the four odd
// inputs meet the middle weight. These points err less than the usual 1 and 2. With a dilation, a
// tile takes inputs and outputs that far apart.
#include "engine/cpu/kernels/convolution.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;
constexpr int64_t kTile = 4;
// NC: the output channels between two output transforms.
constexpr int64_t kNC = 64;
// Either stride has this many different weights along an axis.
constexpr int64_t kWeights = 6;
// Inputs this large, as in a mask, would swamp the other outputs of their tile with rounding error.
constexpr float kOutlier = 0x1p26F;

template <int kStride>
constexpr int64_t kSide = (kTile - 1) * kStride + 3;
template <int kStride>
using Line = std::array<Vec, kSide<kStride>>;

// A vector between the two passes of a transform. GCC would store an array of Vec twice.
using Stored = std::array<float, kLanes>;

// Four values from the polynomials that vanish at all of +-a and +-b but one.
HWY_INLINE std::array<Vec, 4> atPairs(Vec d0, Vec d1, Vec d2, Vec d3) {
  const Vec oddA = madd(-kB2, d0, d2);
  const Vec evenA = madd(-kB2, d1, d3);
  const Vec oddB = madd(-kA2, d0, d2);
  const Vec evenB = madd(-kA2, d1, d3);
  return {madd(kA, oddA, evenA), hn::NegMulAdd(splat(kA), oddA, evenA), madd(kB, oddB, evenB),
          hn::NegMulAdd(splat(kB), oddB, evenB)};
}

// And one from that which vanishes at all four.
HWY_INLINE Vec atEnd(Vec d0, Vec d2, Vec d4) {
  return madd(kA2 * kB2, d0, madd(-kA2 - kB2, d2, d4));
}

// The points go in the order a, -a, b, -b, infinity, and then 0 or the odd inputs. If the
// bindings were const, GCC would also store them on the stack.
template <int kStride>
HWY_INLINE Line<kStride> spread(const Line<kStride>& d) {
  if constexpr (kStride == 1) {
    auto [a, minusA, b, minusB] = atPairs(d[1], d[2], d[3], d[4]);
    return {a, minusA, b, minusB, atEnd(d[1], d[3], d[5]), atEnd(d[0], d[2], d[4])};
  } else {
    auto [a, minusA, b, minusB] = atPairs(d[0], d[2], d[4], d[6]);
    return {a, minusA, b, minusB, atEnd(d[0], d[4], d[8]), d[1], d[3], d[5], d[7]};
  }
}

template <int kStride>
HWY_INLINE std::array<Vec, kTile> gather(const Line<kStride>& m) {
  const Vec sumA = hn::Add(m[0], m[1]);
  const Vec gapA = hn::Sub(m[0], m[1]);
  const Vec sumB = hn::Add(m[2], m[3]);
  const Vec gapB = hn::Sub(m[2], m[3]);
  const Vec first = hn::Add(hn::Add(sumA, sumB), m[5]);
  const Vec last = madd(kA2 * kA, gapA, madd(kB2 * kB, gapB, m[4]));
  if constexpr (kStride == 1) {
    return {first, madd(kA, gapA, hn::Mul(splat(kB), gapB)),
            madd(kA2, sumA, hn::Mul(splat(kB2), sumB)), last};
  } else {
    return {first, madd(kA, gapA, madd(kB, gapB, m[6])), madd(kA2, sumA, madd(kB2, sumB, m[7])),
            hn::Add(last, m[8])};
  }
}

HWY_INLINE std::array<Vec, kWeights> transformFilter(Vec g0, Vec g1, Vec g2, int64_t stride) {
  const auto at = [&](float p, float other) HWY_ATTR {
    const float slope = 2 * p * (p * p - other * other);
    return stride == 1 ? hn::Mul(madd(p, madd(p, g2, g1), g0), splat(1 / (p * slope)))
                       : hn::Mul(madd(p, g2, g0), splat(1 / slope));
  };
  return {at(kA, kB),  at(-kA, kB), at(kB, kA),
          at(-kB, kA), g2,          stride == 1 ? hn::Mul(g0, splat(1 / (kA2 * kB2))) : g1};
}

void transformFilters(const PackedB& direct, int64_t stride, const PackedWeights& weights) {
  for (int64_t first = 0; first < direct.n; first += gemmConfig().nr) {
    const PackedB panel = direct.part(first, gemmConfig().nr);
    const int64_t tap = panel.bytes() / 4 / 9;
    float* target = weights[0].part(first, 1).floats();
    for (int64_t i = 0; i < tap; i += kLanes) {
      std::array<std::array<Vec, kWeights>, 3> rows;
      for (int64_t y = 0; y < 3; ++y) {
        const float* g = panel.floats() + 3 * y * tap + i;
        rows[y] = transformFilter(FullVector::load(g), FullVector::load(g + tap),
                                  FullVector::load(g + 2 * tap), stride);
      }
      for (int64_t x = 0; x < kWeights; ++x) {
        const auto column = transformFilter(rows[0][x], rows[1][x], rows[2][x], stride);
        for (int64_t y = 0; y < kWeights; ++y) {
          FullVector::store(column[y], target + (y * kWeights + x) * (weights.each / 4) + i);
        }
      }
    }
  }
}

// The inverse of transformFilter().
HWY_INLINE std::array<Vec, 3> untransformFilter(const std::array<Vec, kWeights>& w,
                                                int64_t stride) {
  const Vec odd = hn::Mul(hn::Sub(w[0], w[1]), splat(kA * (kA2 - kB2)));
  if (stride == 1) return {hn::Mul(w[5], splat(kA2 * kB2)), odd, w[4]};
  return {odd, w[5], w[4]};
}

void untransformFilters(const PackedWeights& weights, int64_t stride, const PackedB& direct) {
  for (int64_t first = 0; first < direct.n; first += gemmConfig().nr) {
    const PackedB panel = direct.part(first, gemmConfig().nr);
    const int64_t tap = panel.bytes() / 4 / 9;
    const float* source = weights[0].part(first, 1).floats();
    for (int64_t i = 0; i < tap; i += kLanes) {
      std::array<std::array<Vec, kWeights>, 3> rows;
      for (int64_t x = 0; x < kWeights; ++x) {
        std::array<Vec, kWeights> column;
        for (int64_t y = 0; y < kWeights; ++y) {
          column[y] = FullVector::load(source + (y * kWeights + x) * (weights.each / 4) + i);
        }
        const auto taps = untransformFilter(column, stride);
        for (int64_t y = 0; y < 3; ++y) rows[y][x] = taps[y];
      }
      for (int64_t y = 0; y < 3; ++y) {
        const auto taps = untransformFilter(rows[y], stride);
        for (int64_t x = 0; x < 3; ++x) {
          FullVector::store(taps[x], panel.floats() + (3 * y + x) * tap + i);
        }
      }
    }
  }
}

// A matrix for each point, with a row for each tile.
struct Points {
  Points(Slot slot, int64_t points, int64_t tiles, int64_t channels)
      : pitch(roundUp(channels, kLanes)),
        // An odd number of cache lines, so that the points of a tile fall into different cache
        // sets.
        stride((ceilDiv(tiles * pitch, kLineFloats) | 1) * kLineFloats),
        data(scratch<float>(slot, points * stride)) {}

  int64_t pitch;
  int64_t stride;
  float* data;
};

template <int kStride>
class Block {
 public:
  Block(const Convolution& c, int64_t first, int64_t count)
      : c_(c),
        first_(first),
        count_(count),
        across_(winogradTiles(c.window.x)),
        down_(winogradTiles(c.window.y)) {}

  // Returns false, with nothing written, if an input is an outlier or not finite.
  bool run(const PackedWeights& weights, int64_t begin, int64_t end) const {
    const Points inputs(Slot::kInputs, kPoints, count_, c_.in.channels);
    const auto rows = scratch<const void*>(Slot::kPointers, count_);
    const float* padding = zeros(c_.in.channels);
    for (int64_t i = 0; i < count_; ++i) {
      rows[i] = inputs.data + i * inputs.pitch;
      transformInput(tileAt(i), padding, inputs.data + i * inputs.pitch, inputs.stride);
      if (hasOutlier(inputs.data + i * inputs.pitch, inputs)) return false;
    }
    for (int64_t column = begin; column < end; column += kNC) {
      const int64_t columns = std::min(kNC, end - column);
      const Points sums(Slot::kOutputs, kPoints, count_, columns);
      const auto weightsOf = [&](int64_t point) {
        const auto own = [](int64_t i) { return std::min(i, kWeights - 1); };
        return weights[own(point / kN) * kWeights + own(point % kN)].part(column, columns);
      };
      GemmArgs args{.a = rows, .m = count_, .kc = c_.in.channels};
      Prefetcher prefetcher(kPoints * ceilDiv(count_, kMR) * ceilDiv(columns, gemmConfig().nr));
      if (c_.isLarge(weights.shape.n)) addNext(prefetcher, column, columns, column + kNC >= end);
      args.prefetcher = prefetcher.ifAny();
      for (int64_t point = 0; point < kPoints; ++point) {
        args.aOffset = point * inputs.stride;
        args.b = weightsOf(point);
        args.b.n = sums.pitch;
        args.nextB = weightsOf((point + 1) % kPoints).data;
        args.c = {sums.data + point * sums.stride, sums.pitch};
        gemm(args);
      }
      transformOutputs(sums, column, columns);
    }
    return true;
  }

 private:
  static constexpr int64_t kN = kSide<kStride>;
  static constexpr int64_t kPoints = kN * kN;

  // By its first output.
  struct Tile {
    int64_t image, y, x;
  };

  Tile tileAt(int64_t i) const {
    const auto outputOf = [](int64_t tile, int64_t gap) {
      return gap == 1 ? tile * kTile : tile / gap * gap * kTile + tile % gap;
    };
    const int64_t row = (first_ + i) / across_;
    return {row / down_, outputOf(row % down_, c_.window.y.dilation),
            outputOf(first_ + i - row * across_, c_.window.x.dilation)};
  }

  // This block's outputs and the next one's inputs, each as if it were one run of pixels.
  void addNext(Prefetcher& prefetcher, int64_t column, int64_t columns, bool inputs) const {
    const Window& w = c_.window;
    if (w.y.dilation > 1) return;
    const Tile own = tileAt(0);
    const int64_t pixels = count_ * kTile * kTile;
    const int64_t first = own.image * w.pixels() + own.y * w.x.outputs + own.x * kTile;
    for (const Rows rows : {c_.out.rows, c_.out.residual}) {
      if (first < c_.pixels()) {
        prefetcher.add(rows.from(first, column), std::min(pixels, c_.pixels() - first), columns);
      }
    }
    if (!inputs) return;
    const Tile next = tileAt(count_);
    const int64_t row = w.y.input(next.y) + 3 - kStride;
    prefetchPixels(prefetcher, c_.in, next.image,
                   row * c_.in.width + next.x * kTile * kStride * kStride,
                   pixels * kStride * kStride);
  }

  void transformInput(Tile tile, const float* padding, float* to, int64_t stride) const {
    const Images in = c_.in;
    const int64_t top = c_.window.y.input(tile.y);
    const int64_t left = c_.window.x.input(tile.x);
    std::array<const float*, kPoints> pixels;
    const int64_t down = c_.window.y.dilation;
    const int64_t across = c_.window.x.dilation;
    if (top >= 0 && left >= 0 && top + (kN - 1) * down < in.height &&
        left + (kN - 1) * across < in.width) {
      for (int64_t y = 0; y < kN; ++y) {
        for (int64_t x = 0; x < kN; ++x) {
          pixels[y * kN + x] = in.at(tile.image, top + y * down, left + x * across);
        }
      }
    } else {
      for (int64_t i = 0; i < kPoints; ++i) {
        pixels[i] = in.atOr(tile.image, top + i / kN * down, left + i % kN * across, padding);
      }
    }
    forVectors(in.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      alignas(Vec) std::array<std::array<Stored, kN>, kN> rows;
      HWY_UNROLL(1)
      for (int64_t y = 0; y < kN; ++y) {
        Line<kStride> d;
        HWY_UNROLL(9)
        for (int64_t x = 0; x < kN; ++x) d[x] = lanes.load(pixels[y * kN + x] + channel);
        d = spread<kStride>(d);
        HWY_UNROLL(9)
        for (int64_t x = 0; x < kN; ++x) FullVector::store(d[x], rows[y][x].data());
      }
      HWY_UNROLL(1)
      for (int64_t x = 0; x < kN; ++x) {
        Line<kStride> d;
        HWY_UNROLL(9)
        for (int64_t y = 0; y < kN; ++y) d[y] = FullVector::load(rows[y][x].data());
        d = spread<kStride>(d);
        HWY_UNROLL(9)
        for (int64_t y = 0; y < kN; ++y) {
          FullVector::store(d[y], to + (y * kN + x) * stride + channel);
        }
      }
    });
  }

  // Along an axis, the point a holds every input that reaches more outputs than its own; the others
  // are in the points from infinity on. So a few points of a tile show all that could do harm.
  static HWY_INLINE bool hasOutlier(const float* tile, const Points& inputs) {
    Vec sum = splat(0);
    for (int64_t channel = 0; channel < inputs.pitch; channel += kLanes) {
      const auto size = [&](int64_t point) HWY_ATTR {
        return hn::Abs(FullVector::load(tile + point * inputs.stride + channel));
      };
      Vec own = size(0);
      HWY_UNROLL(5)
      for (int64_t i = 4; i < kN; ++i) own = hn::Add(own, hn::Add(size(i), size(i * kN)));
      sum = hn::Add(sum, own);
    }
    return !hn::AllTrue(kFloats, hn::Lt(sum, splat(kOutlier)));
  }

  // Tiles whose outputs follow each other are completed together.
  void transformOutputs(const Points& sums, int64_t column, int64_t columns) const {
    const Window& w = c_.window;
    const int64_t gap = w.x.dilation;
    for (int64_t i = 0; i < count_;) {
      const Tile tile = tileAt(i);
      const int64_t pixel = tile.image * w.pixels() + tile.y * w.x.outputs + tile.x;
      const int64_t height = std::min(kTile, ceilDiv(w.y.outputs - tile.y, w.y.dilation));
      const int64_t width =
          std::min((gap == 1 ? count_ - i : 1) * kTile, ceilDiv(w.x.outputs - tile.x, gap));
      for (int64_t x = 0; x < width && height > 0; x += kTile) {
        gatherTile(sums.data + (i + x / kTile) * sums.pitch, sums.stride,
                   c_.out.rows.from(pixel + x, column),
                   {height, std::min(kTile, width - x), column, columns});
      }
      for (int64_t y = 0; y < height && width > 0; ++y) {
        c_.out.complete(pixel + y * w.y.dilation * w.x.outputs, width, column, columns, gap);
      }
      i += std::max<int64_t>(ceilDiv(width, kTile), 1);
    }
  }

  struct Extent {
    int64_t height, width, column, columns;
  };

  void gatherTile(const float* from, int64_t stride, Rows to, Extent extent) const {
    const FusedActivation fused = c_.out.fused;
    const float* biases = c_.bias + extent.column;
    const int64_t rowStride = c_.window.y.dilation * c_.window.x.outputs * to.stride;
    const int64_t pixelStride = c_.window.x.dilation * to.stride;
    forVectors(extent.columns, [&](int64_t channel, auto lanes) HWY_ATTR {
      alignas(Vec) std::array<std::array<Stored, kTile>, kN> columns;
      HWY_UNROLL(1)
      for (int64_t x = 0; x < kN; ++x) {
        Line<kStride> m;
        HWY_UNROLL(9)
        for (int64_t y = 0; y < kN; ++y) {
          m[y] = FullVector::load(from + (y * kN + x) * stride + channel);
        }
        const auto column = gather<kStride>(m);
        HWY_UNROLL(4)
        for (int64_t y = 0; y < kTile; ++y) FullVector::store(column[y], columns[x][y].data());
      }
      const Vec bias = FullVector::load(biases + channel);
      for (int64_t y = 0; y < extent.height; ++y) {
        Line<kStride> m;
        HWY_UNROLL(9)
        for (int64_t x = 0; x < kN; ++x) m[x] = FullVector::load(columns[x][y].data());
        auto row = gather<kStride>(m);
        HWY_UNROLL(4)
        for (int64_t x = 0; x < kTile; ++x) row[x] = hn::Add(row[x], bias);
        applyActivation(fused, row);
        HWY_UNROLL(4)
        for (int64_t x = 0; x < kTile; ++x) {
          if (x < extent.width) {
            lanes.store(row[x], to.data + y * rowStride + x * pixelStride + channel);
          }
        }
      }
    });
  }

  const Convolution& c_;
  int64_t first_;
  int64_t count_;
  int64_t across_;
  int64_t down_;
};

// `task` has the first tile, their number, and the range of output channels.
bool runBlock(const Convolution& c, const PackedWeights& weights, std::array<int64_t, 4> task) {
  const auto [first, count, begin, end] = task;
  return c.window.x.stride == 1 ? Block<1>(c, first, count).run(weights, begin, end)
                                : Block<2>(c, first, count).run(weights, begin, end);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

bool suitsWinograd(const Window& w) {
  return w.y.taps == 3 && w.x.taps == 3 && w.y.stride == w.x.stride &&
         (w.x.stride == 1 || (w.x.stride == 2 && w.y.dilation == 1 && w.x.dilation == 1));
}

int64_t winogradPoints(int64_t stride) { return stride == 1 ? 36 : 81; }

PackedWeights winogradWeights(const PackedB& direct, int64_t stride) {
  PackedWeights weights(gemmConfig(), 36, direct.k / 9, direct.n);
  GRAFT_SIMD_DISPATCH(transformFilters)(direct, stride, weights);
  return weights;
}

PackedWeights directWeights(const PackedWeights& winograd, int64_t stride) {
  PackedWeights weights(gemmConfig(), 1, 9 * winograd.shape.k, winograd.shape.n);
  GRAFT_SIMD_DISPATCH(untransformFilters)(winograd, stride, weights[0]);
  return weights;
}

// A block's transformed inputs and sums stay in L2 while the weights stream by. With fewer blocks
// than threads, several threads transform the same inputs and split the output channels.
bool convolveByWinograd(const Convolution& c, const PackedWeights& weights,
                        const Threads& threads) {
  const int64_t tiles = c.in.count * winogradTiles(c.window.y) * winogradTiles(c.window.x);
  const int64_t width = gemmConfig().nr;
  const int64_t panels = ceilDiv(weights.shape.n, width);
  int64_t blocks = ceilDiv(tiles, c.window.x.stride == 1 ? 36 : 24);
  if (blocks > threads.count()) blocks = std::min(roundUp(blocks, threads.count()), tiles);
  const int64_t shares = std::min(panels, ceilDiv(threads.count(), blocks));
  std::atomic<bool> declined = false;
  threads.forEach(blocks * shares, [&](int64_t task) {
    if (declined) return;
    const int64_t first = firstOfPart(tiles, blocks, task % blocks);
    const int64_t last = firstOfPart(tiles, blocks, task % blocks + 1);
    const int64_t begin = firstOfPart(panels, shares, task / blocks) * width;
    const int64_t end =
        std::min(weights.shape.n, firstOfPart(panels, shares, task / blocks + 1) * width);
    if (!GRAFT_SIMD_DISPATCH(runBlock)(c, weights, {first, last - first, begin, end})) {
      declined = true;
    }
  });
  return !declined;
}

}  // namespace graft::engine::cpu
#endif
