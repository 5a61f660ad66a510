#include "engine/cpu/kernels/product.h"

#include <cstring>

#include "ops/common/layout.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/product.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// The sums of a tile take three quarters of the registers.
constexpr int kMostVectors = HWY_REGISTERS >= 32 ? 4 : 2;
// Of a panel, for the first cache.
constexpr int64_t kSliceFloats = 1 << 13;
// Rows of the output at this distance, as with a vocabulary, come from memory unforeseen.
constexpr int64_t kFarApart = 1 << 12;

template <Arithmetic kArithmetic>
HWY_INLINE Vec accumulate(Vec a, Vec b, Vec sum) {
  if constexpr (kArithmetic == Arithmetic::kFloat) {
#if HWY_TARGET == HWY_AVX2 && defined(__GNUC__) && !defined(__clang__)
    // GCC would reorder the unrolled rows, and run out of registers.
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return sum;
#else
    return madd(a, b, sum);
#endif
  }
#if HWY_TARGET == HWY_AVX3
  // As an intrinsic, it would take a SIMD target of its own for all kernels.
  if constexpr (kArithmetic == Arithmetic::kBf16) {
#ifdef __GNUC__
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum.raw =
        _mm512_dpbf16_ps(sum.raw, std::bit_cast<__m512bh>(a.raw), std::bit_cast<__m512bh>(b.raw));
#endif
    return sum;
  }
#endif
  const hn::RebindToUnsigned<decltype(kFloats)> bits;
  const auto first = [&](Vec v) HWY_ATTR {
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(bits, v)));
  };
  const Vec second = hn::BitCast(kFloats, hn::Set(bits, 0xFFFF0000));
  return madd(first(a), first(b), madd(hn::And(a, second), hn::And(b, second), sum));
}

// What one pass over a panel needs.
struct Pass {
  const float* panel;
  const float* bias;
  const float* added;
  float* out;
  /// Of the last vector; 0 if that is whole.
  size_t lanes;
  /// In the next panel.
  uintptr_t ahead;
  /// The sums of the slices before, which hold the bias; may be null.
  const float* earlier = nullptr;
};

// The sums of a few rows, in registers. If there are fewer than kRows, the last row is computed
// several times.
//
// With one vector for a row, each multiply-add would load a number and wait for the one before. So
// a row then takes two terms at a time, side by side in the lanes of two vectors.
template <Arithmetic kArithmetic, int kVectors, int kRows, int kStreams>
class Tile {
 public:
  HWY_INLINE Tile(int64_t row, int64_t count) : row_(row), count_(count) {}

  HWY_INLINE void multiply(const Product& p, const Pass& pass, Lookahead& lookahead) {
    if constexpr (kVectors == 1) {
      pairs_.fill(splat(0));
    } else {
      begin(pass);
    }
    if (pass.added != nullptr) {
      fetchRows(pass.added, p.added.stride, 0);
    } else if (p.out.stride >= kFarApart) {
      fetchRows(pass.out, p.out.stride, kLineFloats - 1);  // the panel before had the first line
    }
    Lookahead ahead = lookahead;
    const float* right = pass.panel;
    const float* const* pointers = p.left;
    const auto isPadding = [&](const float* pointer) { return pointer == p.padding; };
    for (int64_t piece = p.pieces; piece > 0; --piece, pointers += p.rows) {
      if (HWY_UNLIKELY(isPadding(pointers[row_])) &&
          std::all_of(pointers + row_, pointers + row_ + count_, isPadding)) {
        right += p.length * kVectors * kLanes;
        ahead.address += p.length * ahead.step;
      } else {
        addPiece(pointers, p.shift + p.length, p.length, right, ahead);
      }
    }
    lookahead.address = ahead.address;
    if constexpr (kVectors == 1) {
      begin(pass);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        sums_[r] = hn::Add(sums_[r], hn::PairwiseAdd128(kFloats, pairs_[2 * r], pairs_[2 * r + 1]));
      }
    }
    const size_t lanes = pass.lanes;
    if (pass.added != nullptr) {
      eachSum(pass.added, p.added.stride, lanes,
              [](Vec& sum, const float* from, auto access)
                  HWY_ATTR { sum = hn::Add(sum, access.load(from)); });
    }
    applyQuick(p.quick, sums_);
    eachSum(pass.out, p.out.stride, lanes,
            [](Vec sum, float* to, auto access) HWY_ATTR { access.store(sum, to); });
  }

 private:
  using Left = std::array<const float*, kRows>;

  HWY_INLINE int64_t rowAt(int64_t r) const {
    return kRows > 4 ? row_ + r : row_ + std::min(r, count_ - 1);
  }

  HWY_INLINE void begin(const Pass& pass) {
    if (pass.earlier != nullptr) {
      return eachSum(pass.earlier, kVectors * kLanes, 0,
                     [](Vec& sum, const float* from, auto access)
                         HWY_ATTR { sum = access.load(from); });
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = pass.bias == nullptr ? splat(0) : Whole::load(pass.bias + v * kLanes);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) sums_[r * kVectors + v] = bias;
    }
  }

  HWY_INLINE void fetchRows(const float* data, int64_t stride, int64_t skipped) const {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kVectors * kLanes; i += kLineFloats) {
        prefetchLine(data + rowAt(r) * stride + skipped + i);
      }
    }
  }

  // `right` moves on.
  HWY_INLINE void addTerm(const Left& left, int64_t k, const float*& right) {
    std::array<Vec, kVectors> columns;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) columns[v] = Whole::load(right + v * kLanes);
    right += kVectors * kLanes;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Vec factor = splat(left[r][k]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        Vec& sum = sums_[r * kVectors + v];
        sum = accumulate<kArithmetic>(factor, columns[v], sum);
      }
    }
  }

  // Without a second term, zeros take its place.
  template <bool kBoth>
  HWY_INLINE void addPair(const Left& left, int64_t k, const float*& right) {
    const Vec first = Whole::load(right);
    const Vec second = kBoth ? Whole::load(right + kLanes) : splat(0);
    const Vec lower = hn::InterleaveLower(kFloats, first, second);
    const Vec upper = hn::InterleaveUpper(kFloats, first, second);
    right += kBoth ? 2 * kLanes : kLanes;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      double both = 0;
      std::memcpy(&both, left[r] + k, kBoth ? sizeof(both) : sizeof(float));
      const Vec factors =
          hn::BitCast(kFloats, hn::Set(hn::Repartition<double, decltype(kFloats)>(), both));
      pairs_[2 * r] = accumulate<kArithmetic>(factors, lower, pairs_[2 * r]);
      pairs_[2 * r + 1] = accumulate<kArithmetic>(factors, upper, pairs_[2 * r + 1]);
    }
  }

  HWY_INLINE void addPiece(const float* const* pointers, int64_t end, int64_t length,
                           const float*& right, Lookahead& ahead) {
    Left left;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) left[r] = pointers[rowAt(r)] + end;
    int64_t k = -length;
    if constexpr (kVectors == 1) {
      for (; k <= -2; k += 2) {
        ahead.fetch(kStreams, 2);
        addPair<true>(left, k, right);
      }
      if (k < 0) addPair<false>(left, k, right);
      return;
    }
    // With 16 registers, the loop's own instructions show if another thread shares the core.
    if constexpr (HWY_REGISTERS < 32 && kRows > 4) {
      for (; k <= -4; k += 4) {
        ahead.fetch(kStreams, 2);
        addTerm(left, k, right);
        addTerm(left, k + 1, right);
        ahead.fetch(kStreams, 2);
        addTerm(left, k + 2, right);
        addTerm(left, k + 3, right);
      }
    }
    for (; k < 0; ++k) {
      ahead.fetch(kStreams);
      addTerm(left, k, right);
    }
  }

  // Calls body(sum, place, access) for a matrix that lies as the output does.
  template <class T, class Body>
  HWY_INLINE void eachSum(T* data, int64_t stride, size_t lanes, const Body& body) {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      T* line = data + rowAt(r) * stride;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        if (v + 1 < kVectors || HWY_LIKELY(lanes == 0)) {
          body(sums_[r * kVectors + v], line + v * kLanes, Whole());
        } else {
          body(sums_[r * kVectors + v], line + v * kLanes, Part{lanes});
        }
      }
    }
  }

  int64_t row_;
  int64_t count_;
  std::array<Vec, size_t{kRows} * kVectors> sums_;
  std::array<Vec, kVectors == 1 ? 2 * kRows : 0> pairs_;
};

// The tiles are as even as can be: fewer than four rows would wait for their own sums.
template <Arithmetic kArithmetic, int kVectors, int kStreams>
HWY_NOINLINE HWY_FLATTEN void multiplyTiles(const Product& p, const Pass& pass) {
  constexpr int64_t kRows = kArithmetic == Arithmetic::kBf16Emulated ? 4 : kTileRows;
  int64_t tiles = ceilDiv(p.rows, kRows);
  const int64_t turns = p.later == nullptr ? tiles : ceilDiv(tiles, 2);
  constexpr int64_t kBytes = kMostVectors * kLanes * 4 / kStreams;  // of a row, for each stream
  Lookahead own{.address = pass.ahead,
                .step = static_cast<uintptr_t>(std::min<int64_t>(ceilDiv(kBytes, turns), 64)),
                .gap = static_cast<uintptr_t>(p.pieces * p.length * kBytes)};
  for (int64_t row = 0; tiles > 0; --tiles) {
    const int64_t left = p.rows - row;
    Lookahead& lookahead = p.later != nullptr && tiles % 2 == 0 ? *p.later : own;
    if (p.fetchers != nullptr) p.fetchers->step();
    if constexpr (kRows == 6) {
      if (left > 5 * tiles) {
        Tile<kArithmetic, kVectors, 6, kStreams>(std::exchange(row, row + 6), 6)
            .multiply(p, pass, lookahead);
        continue;
      }
      if (left > 4 * tiles) {
        Tile<kArithmetic, kVectors, 5, kStreams>(std::exchange(row, row + 5), 5)
            .multiply(p, pass, lookahead);
        continue;
      }
    }
    Tile<kArithmetic, kVectors, 4, kStreams>(std::exchange(row, row + 4),
                                             std::min<int64_t>(left, 4))
        .multiply(p, pass, lookahead);
  }
}

// A few rows wait for their weights. Intel's servers get up to half as much again from memory if
// they read at several places at once.
template <Arithmetic kArithmetic, int kVectors>
void multiplyPanel(const Product& p, const Pass& pass) {
  if constexpr (kVectors * kLanes >= 4 * kLineFloats && kArithmetic != Arithmetic::kBf16Emulated) {
    if (p.later == nullptr && p.rows <= 4 * kTileRows) {
      return p.rows <= kTileRows ? multiplyTiles<kArithmetic, kVectors, 8>(p, pass)
                                 : multiplyTiles<kArithmetic, kVectors, 4>(p, pass);
    }
  }
  multiplyTiles<kArithmetic, kVectors, 1>(p, pass);
}

// A deep panel would leave the caches before the next tile comes back to it, so all tiles take one
// slice of it before the next. The sums wait in memory, and come out the same. A slice is several
// pieces, or a part of one.
template <Arithmetic kArithmetic, int kVectors>
void multiplyInSlices(const Product& p, Pass last) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kTerms = kSliceFloats / kWidth;
  const int64_t bundles = ceilDiv(p.pieces, std::max<int64_t>(kTerms / p.length, 1));
  const int64_t cuts = ceilDiv(p.length, kTerms);
  const Rows sums{scratch<float>(Slot::kSums, p.rows * kWidth), kWidth};
  Product slice = p;
  slice.quick = {};
  slice.out = sums;
  for (int64_t bundle = 0; bundle < bundles; ++bundle) {
    const int64_t piece = firstOfPart(p.pieces, bundles, bundle);
    slice.left = p.left + piece * p.rows;
    slice.pieces = firstOfPart(p.pieces, bundles, bundle + 1) - piece;
    for (int64_t cut = 0; cut < cuts; ++cut) {
      const int64_t term = firstOfPart(p.length, cuts, cut);
      slice.shift = p.shift + term;
      slice.length = firstOfPart(p.length, cuts, cut + 1) - term;
      if (bundle + 1 == bundles && cut + 1 == cuts) break;
      const float* next = last.panel + slice.pieces * slice.length * kWidth;
      multiplyPanel<kArithmetic, kVectors>(slice, {.panel = last.panel,
                                                   .bias = last.bias,
                                                   .out = sums.data,
                                                   .ahead = reinterpret_cast<uintptr_t>(next),
                                                   .earlier = last.earlier});
      slice.fetchers = nullptr;
      last.panel = next;
      last.earlier = sums.data;
    }
  }
  slice.quick = p.quick;
  slice.out = p.out;
  multiplyPanel<kArithmetic, kVectors>(slice, last);
}

// With so few rows, a panel of two vectors has too few sums to keep a core busy. So they take
// several panels at a time, each sum in the order of a tile's. Returns the column that is next.
template <int kRows, int kPanels>
HWY_NOINLINE HWY_FLATTEN int64_t multiplyFewRows(const Product& p, int64_t column) {
  constexpr int kVectors = kPanels * kMostVectors;
  constexpr int64_t kWidth = kMostVectors * kLanes;
  const int64_t gap = kWidth * p.right.depth;
  for (; column + kVectors * kLanes <= p.right.columns; column += kVectors * kLanes) {
    std::array<Vec, size_t{kRows} * kVectors> sums;
    const auto eachSum = [&](const auto& body) HWY_ATTR {
      HWY_UNROLL(12)
      for (int i = 0; i < kRows * kVectors; ++i) {
        body(sums[i], i / kVectors, column + i % kVectors * kLanes);
      }
    };
    eachSum([&](Vec& sum, int, int64_t at)
                HWY_ATTR { sum = p.bias == nullptr ? splat(0) : Whole::load(p.bias + at); });
    std::array<const float*, kRows> left;
    for (int r = 0; r < kRows; ++r) left[r] = p.left[r] + p.shift;
    const float* right = p.right.data + column * p.right.depth;
    for (int64_t k = 0, length = p.length; k < length; ++k, right += kWidth) {
      std::array<Vec, kRows> factors;
      HWY_UNROLL(3)
      for (int r = 0; r < kRows; ++r) factors[r] = splat(left[r][k]);
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        const float* from = right + v / kMostVectors * gap + v % kMostVectors * kLanes;
        if (v % kMostVectors == 0) fetchAt(reinterpret_cast<uintptr_t>(from) + 1024);
        const Vec weights = Whole::load(from);
        HWY_UNROLL(3)
        for (int r = 0; r < kRows; ++r) {
          Vec& sum = sums[r * kVectors + v];
          sum = accumulate<Arithmetic::kFloat>(factors[r], weights, sum);
        }
      }
    }
    if (p.added.data != nullptr) {
      eachSum([&](Vec& sum, int r, int64_t at)
                  HWY_ATTR { sum = hn::Add(sum, Whole::load(p.added.from(r, at).data)); });
    }
    applyQuick(p.quick, sums);
    eachSum([&](Vec& sum, int r, int64_t at)
                HWY_ATTR { Whole::store(sum, p.out.from(r, at).data); });
  }
  return column;
}

int64_t multiplyIfFewRows(const Product& p) {
  if constexpr (kMostVectors == 2) {
    if (p.pieces > 1) return 0;
    if (p.rows == 1) return multiplyFewRows<1, 2>(p, multiplyFewRows<1, 4>(p, 0));
    if (p.rows == 2) return multiplyFewRows<2, 2>(p, 0);
    if (p.rows == 3) return multiplyFewRows<3, 2>(p, 0);
  }
  return 0;
}

template <Arithmetic kArithmetic, int kVectors = kMostVectors>
void multiplyFrom(const Product& p, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Panels& right = p.right;
  for (; right.columns - column > kWidth - kLanes; column += kWidth) {
    const float* panel = right.data + column * right.depth;
    const int64_t beyond = column + kWidth - right.columns;
    const float* next = beyond < 0 ? panel + kWidth * right.depth : p.ahead;
    const Pass pass{.panel = panel,
                    .bias = p.bias == nullptr ? nullptr : p.bias + column,
                    .added = p.added.from(0, column).data,
                    .out = p.out.data + column,
                    .lanes = static_cast<size_t>(beyond > 0 ? kLanes - beyond : 0),
                    .ahead = reinterpret_cast<uintptr_t>(next == nullptr ? panel : next)};
    if (2 * right.depth * kWidth > 3 * kSliceFloats) {
      multiplyInSlices<kArithmetic, kVectors>(p, pass);
    } else {
      multiplyPanel<kArithmetic, kVectors>(p, pass);
    }
  }
  if constexpr (kVectors > 1) {
    if (column < right.columns) multiplyFrom<kArithmetic, kVectors - 1>(p, column);
  }
}

void multiplyAll(const Product& p) {
  if (p.arithmetic == Arithmetic::kFloat) {
    return multiplyFrom<Arithmetic::kFloat>(p, multiplyIfFewRows(p));
  }
#if HWY_TARGET == HWY_AVX3
  if (p.arithmetic == Arithmetic::kBf16) return multiplyFrom<Arithmetic::kBf16>(p, 0);
#endif
  multiplyFrom<Arithmetic::kBf16Emulated>(p, 0);
}

// To the nearest, ties to even. The instruction makes 0 of subnormal numbers, as the product would.
template <Arithmetic kArithmetic>
HWY_INLINE Vec paired(Vec first, Vec second) {
#if HWY_TARGET == HWY_AVX3 && defined(__GNUC__)
  if constexpr (kArithmetic == Arithmetic::kBf16) {
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
    return first;
  }
#endif
  const hn::RebindToUnsigned<decltype(kFloats)> bits;
  const auto rounded = [&](Vec x) HWY_ATTR {
    const auto raw = hn::BitCast(bits, hn::IfThenElse(hn::IsNaN(x), splat(NAN), x));
    const auto odd = hn::And(hn::ShiftRight<16>(raw), hn::Set(bits, 1));
    return hn::ShiftRight<16>(hn::Add(raw, hn::Add(odd, hn::Set(bits, 0x7FFF))));
  };
  const hn::Repartition<uint16_t, decltype(kFloats)> halves;
  return hn::BitCast(kFloats, hn::OrderedTruncate2To(halves, rounded(first), rounded(second)));
}

template <Arithmetic kArithmetic>
void narrowWith(Rows from, Rows to, int64_t rows, int64_t length, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from.from(row, 0).data;
    float* target = to.from(row, 0).data;
    int64_t i = 0;
    for (; i + 2 * kLanes <= length; i += 2 * kLanes) {
      Whole::store(paired<kArithmetic>(Whole::load(source + i), Whole::load(source + i + kLanes)),
                   target + i / 2);
    }
    const auto rest = [&](int64_t at) HWY_ATTR {
      return at < length ? hn::LoadN(kFloats, source + at, static_cast<size_t>(length - at))
                         : splat(0);
    };
    for (; i < 2 * width; i += 2 * kLanes) {
      hn::StoreN(paired<kArithmetic>(rest(i), rest(i + kLanes)), kFloats, target + i / 2,
                 static_cast<size_t>(width - i / 2));
    }
  }
}

void narrowRows(Rows from, Rows to, int64_t rows, int64_t length, int64_t width) {
  if (from.stride == length && 2 * to.stride == length) {
    length *= std::exchange(rows, 1);
    width = length / 2;
  }
#if HWY_TARGET == HWY_AVX3
  if (simd::hasBf16()) return narrowWith<Arithmetic::kBf16>(from, to, rows, length, width);
#endif
  narrowWith<Arithmetic::kBf16Emulated>(from, to, rows, length, width);
}

void packRows(const float* from, int64_t stride, const Panels& panel) {
  const int64_t width = roundUp(panel.columns, kLanes);
  float* to = panel.data;
  for (int64_t row = panel.depth, columns = panel.columns; row > 0; --row) {
    forVectors(columns,
               [&](int64_t i, auto lanes) HWY_ATTR { Whole::store(lanes.load(from + i), to + i); });
    from += stride;
    to += width;
  }
}

int64_t lanesOfTarget() { return kLanes; }
int64_t panelOfTarget() { return kMostVectors * kLanes; }

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

int64_t vectorFloats() { return GRAFT_SIMD_DISPATCH(lanesOfTarget)(); }
int64_t panelColumns() { return GRAFT_SIMD_DISPATCH(panelOfTarget)(); }

void Panels::pack(const float* from, int64_t rowStride, int64_t columnStride) const {
  for (int64_t first = 0; first < columns; first += panelColumns()) {
    const Panels panel = part(first, panelColumns());
    const int64_t width = roundUp(panel.columns, vectorFloats());
    const float* source = from + first * columnStride;
    if (rowStride == 1) {
      ops::interleave({source, panel.columns, columnStride}, depth, panel.data, width, width);
      continue;
    }
    if (columnStride == 1) {
      GRAFT_SIMD_DISPATCH(packRows)(source, rowStride, panel);
      continue;
    }
    for (int64_t row = 0; row < depth; ++row) {
      float* target = panel.data + row * width;
      for (int64_t i = 0; i < panel.columns; ++i) {
        target[i] = source[row * rowStride + i * columnStride];
      }
      std::fill(target + panel.columns, target + width, 0.0F);
    }
  }
}

void multiply(const Product& product) { GRAFT_SIMD_DISPATCH(multiplyAll)(product); }

void narrow(Rows from, Rows to, int64_t rows, int64_t length, int64_t width) {
  GRAFT_SIMD_DISPATCH(narrowRows)(from, to, rows, length, std::max(width, ceilDiv(length, 2)));
}

}  // namespace graft::engine::cpu
#endif
