// The GEMM microkernels, and the loops around them. It is included again for each SIMD target.
#if defined(GRAFT_OPS_GEMM_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_OPS_GEMM_MICROKERNEL_INL_H
#undef GRAFT_OPS_GEMM_MICROKERNEL_INL_H
#else
#define GRAFT_OPS_GEMM_MICROKERNEL_INL_H
#endif

#include <cstring>

#include "ops/gemm/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {

/// The instruction that multiplies and accumulates. Each takes a group of KR elements, which has 32
/// bits, so the loops below count K in groups and hold a group in the place of a float.
enum class Dot : uint8_t { kF32, kBf16, kBf16Emulated };

template <Dot kDot>
inline constexpr int64_t kKR = kDot == Dot::kF32 ? 1 : 2;
/// The emulation needs more registers.
inline constexpr int64_t kEmulatedMR = 4;
/// The groups of a KC x NR block of B, which stays in L1.
inline constexpr int64_t kBlockGroups = 1 << 13;
/// The most rows whose partial sums are kept between two such blocks.
inline constexpr int64_t kMaxBlockedRows = 240;
/// From this stride of C on, as with a vocabulary, the hardware prefetcher misses its rows.
inline constexpr int64_t kWideStride = 1 << 12;

template <Dot kDot>
HWY_INLINE Vec accumulate(Vec a, Vec b, Vec sum) {
  if constexpr (kDot == Dot::kF32) {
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
  if constexpr (kDot == Dot::kBf16) {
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

HWY_INLINE Vec broadcastGroup(const std::byte* row, int64_t group) {
  float bits = 0;
  std::memcpy(&bits, row + 4 * group, sizeof(bits));
  return splat(bits);
}

/// One panel of B, with the columns of the other operands that belong to it.
struct Panel {
  const float* b;
  const float* bias;
  const float* residual;
  float* c;
  /// Of the last vector; 0 if that is full.
  size_t lanes;
  /// The start of what to prefetch.
  uintptr_t next;
  /// The sums of the earlier KC blocks, which include the bias; may be null.
  const float* partialSums = nullptr;
};

/// The microkernel: kRows x kVectors accumulators. With fewer rows, it repeats the last one.
///
/// With one vector per row, each FMA would need a load and wait for the previous FMA. Such a tile
/// takes two groups of K at a time, side by side in the lanes of two vectors.
///
/// NEON multiplies by a lane, so it loads four groups of a row at once. With one vector per row,
/// the even and the odd groups have an accumulator each.
template <Dot kDot, int kVectors, int kRows, int kStreams>
class Tile {
 public:
  HWY_INLINE Tile(int64_t row, int64_t count) : row_(row), count_(count) {}

  HWY_INLINE void run(const GemmArgs& args, const Panel& panel, PrefetchCursor& cursor) {
    if constexpr (kVectors == 1) {
      pairs_.fill(splat(0));
    } else {
      initialise(panel);
    }
    if (panel.residual != nullptr) {
      prefetchRows(panel.residual, args.residual.stride, 0);
    } else if (args.c.stride >= kWideStride) {
      prefetchRows(panel.c, args.c.stride, kLineFloats - 1);  // the last panel had the first line
    }
    PrefetchCursor ahead = cursor;
    const float* b = panel.b;
    const void* const* a = args.a;
    const auto isZero = [&](const void* row) { return row == args.zero; };
    for (int64_t segment = args.segments; segment > 0; --segment, a += args.m) {
      if (HWY_UNLIKELY(isZero(a[row_])) && std::all_of(a + row_, a + row_ + count_, isZero)) {
        b += args.kc * kVectors * kLanes;
        ahead.address += args.kc * ahead.step;
      } else {
        addSegment(a, args.aOffset + args.kc, args.kc, b, ahead);
      }
    }
    cursor.address = ahead.address;
    if constexpr (kVectors == 1) {
      initialise(panel);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const Vec both = kByLane ? hn::Add(pairs_[2 * r], pairs_[2 * r + 1])
                                 : hn::PairwiseAdd128(kFloats, pairs_[2 * r], pairs_[2 * r + 1]);
        sums_[r] = hn::Add(sums_[r], both);
      }
    }
    const size_t lanes = panel.lanes;
    if (panel.residual != nullptr) {
      eachSum(panel.residual, args.residual.stride, lanes,
              [](Vec& sum, const float* from, auto access)
                  HWY_ATTR { sum = hn::Add(sum, access.load(from)); });
    }
    applyActivation(args.activation, sums_);
    eachSum(panel.c, args.c.stride, lanes,
            [](Vec sum, float* to, auto access) HWY_ATTR { access.store(sum, to); });
  }

 private:
  using RowsOfA = std::array<const std::byte*, kRows>;
  static constexpr bool kByLane = HWY_ARCH_ARM_A64 && kDot == Dot::kF32;

  HWY_INLINE int64_t rowAt(int64_t r) const {
    return kRows > 4 ? row_ + r : row_ + std::min(r, count_ - 1);
  }

  HWY_INLINE void initialise(const Panel& panel) {
    if (panel.partialSums != nullptr) {
      return eachSum(panel.partialSums, kVectors * kLanes, 0,
                     [](Vec& sum, const float* from, auto access)
                         HWY_ATTR { sum = access.load(from); });
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = panel.bias == nullptr ? splat(0) : FullVector::load(panel.bias + v * kLanes);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) sums_[r * kVectors + v] = bias;
    }
  }

  HWY_INLINE void prefetchRows(const float* data, int64_t stride, int64_t skipped) const {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kVectors * kLanes; i += kLineFloats) {
        prefetchLine(data + rowAt(r) * stride + skipped + i);
      }
    }
  }

  // Advances `b`.
  HWY_INLINE void addGroup(const RowsOfA& a, int64_t k, const float*& b) {
    std::array<Vec, kVectors> columns;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) columns[v] = FullVector::load(b + v * kLanes);
    b += kVectors * kLanes;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Vec factor = broadcastGroup(a[r], k);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        Vec& sum = sums_[r * kVectors + v];
        sum = accumulate<kDot>(factor, columns[v], sum);
      }
    }
  }

  // Without a second group, zeros take its place.
  template <bool kBoth>
  HWY_INLINE void addTwoGroups(const RowsOfA& a, int64_t k, const float*& b) {
    const Vec first = FullVector::load(b);
    const Vec second = kBoth ? FullVector::load(b + kLanes) : splat(0);
    const Vec lower = hn::InterleaveLower(kFloats, first, second);
    const Vec upper = hn::InterleaveUpper(kFloats, first, second);
    b += kBoth ? 2 * kLanes : kLanes;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      double both = 0;
      std::memcpy(&both, a[r] + 4 * k, kBoth ? sizeof(both) : sizeof(float));
      const Vec factors =
          hn::BitCast(kFloats, hn::Set(hn::Repartition<double, decltype(kFloats)>(), both));
      pairs_[2 * r] = accumulate<kDot>(factors, lower, pairs_[2 * r]);
      pairs_[2 * r + 1] = accumulate<kDot>(factors, upper, pairs_[2 * r + 1]);
    }
  }

#if HWY_ARCH_ARM_A64
  // One group, or a vector of them. 24 accumulators and six rows of A leave two registers for B.
  template <int kGroups>
  HWY_INLINE void addByLane(const RowsOfA& a, int64_t k, const float*& b, PrefetchCursor& ahead) {
    std::array<Vec, kRows> factors;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      factors[r] = kGroups == 1 ? broadcastGroup(a[r], k)
                                : FullVector::load(reinterpret_cast<const float*>(a[r]) + k);
    }
    std::array<Vec, 2> columns;
    forLanes<kGroups>([&]<int kLane>() {
      // Once for two cache lines of B.
      if (kLane == 0 || (kLane == 2 && kVectors > 2)) {
        ahead.fetch(kStreams, std::min(kGroups, kVectors > 2 ? 2 : 4));
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int i = kLane * kVectors + v;
        if (i % 2 == 0) {
          columns[0] = FullVector::load(b + i * kLanes);
          if (i + 1 < kGroups * kVectors) columns[1] = FullVector::load(b + (i + 1) * kLanes);
        }
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          Vec& sum = kVectors == 1 ? pairs_[2 * r + kLane % 2] : sums_[r * kVectors + v];
          sum = maddLane<kLane>(factors[r], columns[i % 2], sum);
        }
      }
    });
    b += kGroups * kVectors * kLanes;
  }
#endif

  HWY_INLINE void addSegment(const void* const* rows, int64_t end, int64_t length, const float*& b,
                             PrefetchCursor& ahead) {
    RowsOfA a;
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) a[r] = static_cast<const std::byte*>(rows[rowAt(r)]) + 4 * end;
    int64_t k = -length;
#if HWY_ARCH_ARM_A64
    if constexpr (kByLane) {
      for (; k <= -kLanes; k += kLanes) addByLane<kLanes>(a, k, b, ahead);
      HWY_UNROLL(1)
      for (; k < 0; ++k) addByLane<1>(a, k, b, ahead);
      return;
    }
#endif
    if constexpr (kVectors == 1) {
      for (; k <= -2; k += 2) {
        ahead.fetch(kStreams, 2);
        addTwoGroups<true>(a, k, b);
      }
      if (k < 0) addTwoGroups<false>(a, k, b);
      return;
    }
    // With 16 registers, the loop's overhead shows if another thread shares the core.
    if constexpr (HWY_REGISTERS < 32 && kRows > 4) {
      for (; k <= -4; k += 4) {
        ahead.fetch(kStreams, 2);
        addGroup(a, k, b);
        addGroup(a, k + 1, b);
        ahead.fetch(kStreams, 2);
        addGroup(a, k + 2, b);
        addGroup(a, k + 3, b);
      }
    }
    for (; k < 0; ++k) {
      ahead.fetch(kStreams);
      addGroup(a, k, b);
    }
  }

  // Calls body(sum, address, access) for a matrix of C's shape.
  template <class T, class Body>
  HWY_INLINE void eachSum(T* data, int64_t stride, size_t lanes, const Body& body) {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      T* line = data + rowAt(r) * stride;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        if (v + 1 < kVectors || HWY_LIKELY(lanes == 0)) {
          body(sums_[r * kVectors + v], line + v * kLanes, FullVector());
        } else {
          body(sums_[r * kVectors + v], line + v * kLanes, PartialVector{lanes});
        }
      }
    }
  }

  int64_t row_;
  int64_t count_;
  std::array<Vec, size_t{kRows} * kVectors> sums_;
  std::array<Vec, kVectors == 1 ? 2 * kRows : 0> pairs_;
};

// The loop over M. Tiles are as even as can be, as fewer than four rows cannot hide FMA latency.
template <Dot kDot, int kVectors, int kStreams>
HWY_NOINLINE HWY_FLATTEN void runTiles(const GemmArgs& args, const Panel& panel) {
  constexpr int64_t kRows = kDot == Dot::kBf16Emulated ? kEmulatedMR : kMR;
  int64_t tiles = ceilDiv(args.m, kRows);
  const int64_t turns = args.laterWeights == nullptr ? tiles : ceilDiv(tiles, 2);
  constexpr int64_t kBytes = kNR * 4 / kStreams;  // of a row of the panel, for each stream
  PrefetchCursor own{.address = panel.next,
                     .step = static_cast<uintptr_t>(std::min(ceilDiv(kBytes, turns), kLineBytes)),
                     .gap = static_cast<uintptr_t>(args.segments * args.kc * kBytes)};
  for (int64_t row = 0; tiles > 0; --tiles) {
    const int64_t left = args.m - row;
    PrefetchCursor& cursor =
        args.laterWeights != nullptr && tiles % 2 == 0 ? *args.laterWeights : own;
    if (args.prefetcher != nullptr) args.prefetcher->step();
    if constexpr (kRows == 6) {
      if (left > 5 * tiles) {
        Tile<kDot, kVectors, 6, kStreams>(std::exchange(row, row + 6), 6).run(args, panel, cursor);
        continue;
      }
      if (left > 4 * tiles) {
        Tile<kDot, kVectors, 5, kStreams>(std::exchange(row, row + 5), 5).run(args, panel, cursor);
        continue;
      }
    }
    Tile<kDot, kVectors, 4, kStreams>(std::exchange(row, row + 4), std::min<int64_t>(left, 4))
        .run(args, panel, cursor);
  }
}

// A small M is bound by reading B. Intel's servers get up to 50% more bandwidth from several
// prefetch streams than from one.
template <Dot kDot, int kVectors>
void runPanel(const GemmArgs& args, const Panel& panel) {
  if constexpr (kVectors * kLanes >= 4 * kLineFloats && kDot != Dot::kBf16Emulated) {
    if (args.laterWeights == nullptr && args.m <= 4 * kMR) {
      return args.m <= kMR ? runTiles<kDot, kVectors, 8>(args, panel)
                           : runTiles<kDot, kVectors, 4>(args, panel);
    }
  }
  runTiles<kDot, kVectors, 1>(args, panel);
}

// The loop over K, for a panel that L1 cannot hold. A KC block is several segments, or part of one.
template <Dot kDot, int kVectors>
HWY_NOINLINE void runBlocks(const GemmArgs& args, Panel last) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kKC = kBlockGroups / kWidth;
  const int64_t bundles = ceilDiv(args.segments, std::max<int64_t>(kKC / args.kc, 1));
  const int64_t cuts = ceilDiv(args.kc, kKC);
  alignas(kLineBytes) std::array<float, kMaxBlockedRows * kWidth> sums;
  GemmArgs block = args;
  block.activation = {};
  block.c = {sums.data(), kWidth};
  for (int64_t bundle = 0; bundle < bundles; ++bundle) {
    const int64_t segment = firstOfPart(args.segments, bundles, bundle);
    block.a = args.a + segment * args.m;
    block.segments = firstOfPart(args.segments, bundles, bundle + 1) - segment;
    for (int64_t cut = 0; cut < cuts; ++cut) {
      const int64_t k = firstOfPart(args.kc, cuts, cut);
      block.aOffset = args.aOffset + k;
      block.kc = firstOfPart(args.kc, cuts, cut + 1) - k;
      if (bundle + 1 == bundles && cut + 1 == cuts) break;
      const float* next = last.b + block.segments * block.kc * kWidth;
      runPanel<kDot, kVectors>(block, {.b = last.b,
                                       .bias = last.bias,
                                       .c = sums.data(),
                                       .next = reinterpret_cast<uintptr_t>(next),
                                       .partialSums = last.partialSums});
      block.prefetcher = nullptr;
      last.b = next;
      last.partialSums = sums.data();
    }
  }
  block.activation = args.activation;
  block.c = args.c;
  runPanel<kDot, kVectors>(block, last);
}

// For M up to 3, where one panel has too few accumulators to hide FMA latency. It takes several
// panels at a time, and sums in a tile's order. Returns the next column.
template <int kRows, int kPanels>
HWY_NOINLINE HWY_FLATTEN int64_t runFewRows(const GemmArgs& args, int64_t column) {
  constexpr int kVectors = kPanels * kMaxVectors;
  const int64_t gap = kNR * args.b.k;
  for (; column + kVectors * kLanes <= args.b.n; column += kVectors * kLanes) {
    std::array<Vec, size_t{kRows} * kVectors> sums;
    const auto eachSum = [&](const auto& body) HWY_ATTR {
      HWY_UNROLL(12)
      for (int i = 0; i < kRows * kVectors; ++i) {
        body(sums[i], i / kVectors, column + i % kVectors * kLanes);
      }
    };
    eachSum([&](Vec& sum, int, int64_t at) HWY_ATTR {
      sum = args.bias == nullptr ? splat(0) : FullVector::load(args.bias + at);
    });
    std::array<const float*, kRows> a;
    for (int r = 0; r < kRows; ++r) a[r] = static_cast<const float*>(args.a[r]) + args.aOffset;
    const float* b = args.b.floats() + column * args.b.k + args.bOffset * kNR;
    for (int64_t k = 0, length = args.kc; k < length; ++k, b += kNR) {
      std::array<Vec, kRows> factors;
      HWY_UNROLL(3)
      for (int r = 0; r < kRows; ++r) factors[r] = splat(a[r][k]);
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        const float* from = b + v / kMaxVectors * gap + v % kMaxVectors * kLanes;
        if (v % kMaxVectors == 0) prefetchL2(reinterpret_cast<uintptr_t>(from) + 1024);
        const Vec weights = FullVector::load(from);
        HWY_UNROLL(3)
        for (int r = 0; r < kRows; ++r) {
          Vec& sum = sums[r * kVectors + v];
          sum = accumulate<Dot::kF32>(factors[r], weights, sum);
        }
      }
    }
    if (args.residual.data != nullptr) {
      eachSum([&](Vec& sum, int r, int64_t at) HWY_ATTR {
        sum = hn::Add(sum, FullVector::load(args.residual.from(r, at).data));
      });
    }
    applyActivation(args.activation, sums);
    eachSum([&](Vec& sum, int r, int64_t at)
                HWY_ATTR { FullVector::store(sum, args.c.from(r, at).data); });
  }
  return column;
}

inline int64_t runIfFewRows(const GemmArgs& args) {
  if (args.segments > 1) return 0;
  if constexpr (kMaxVectors == 2) {
    if (args.m == 1) return runFewRows<1, 2>(args, runFewRows<1, 4>(args, 0));
    if (args.m == 2) return runFewRows<2, 2>(args, 0);
    if (args.m == 3) return runFewRows<3, 2>(args, 0);
  } else if (HWY_ARCH_ARM_A64 ||
             (args.nextB == nullptr && args.laterWeights == nullptr && args.b.bytes() <= 1 << 20)) {
    // A small B, as in a recurrent layer, is likely in cache. Otherwise a tile's prefetching wins,
    // unless vectors are so narrow that its repeated rows take longer than reading B.
    if (args.m == 1) return runFewRows<1, 2>(args, 0);
    if (args.m == 2) return runFewRows<2, HWY_ARCH_ARM_A64 ? 1 : 2>(args, 0);
  }
  return 0;
}

// The loop over N.
template <Dot kDot, int kVectors = kMaxVectors>
void runPanels(const GemmArgs& args, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const PackedB& b = args.b;
  const bool blocked = 2 * args.segments * args.kc * kWidth > 3 * kBlockGroups;
  for (; b.n - column > kWidth - kLanes; column += kWidth) {
    const float* first = b.floats() + column * b.k + args.bOffset * kWidth;
    const int64_t beyond = column + kWidth - b.n;
    const void* next = beyond < 0 ? first + kWidth * b.k : args.nextB;
    const Panel panel{.b = first,
                      .bias = args.bias == nullptr ? nullptr : args.bias + column,
                      .residual = args.residual.from(0, column).data,
                      .c = args.c.data + column,
                      .lanes = static_cast<size_t>(beyond > 0 ? kLanes - beyond : 0),
                      .next = reinterpret_cast<uintptr_t>(next == nullptr ? first : next)};
    if (blocked && args.m <= kMaxBlockedRows) {
      runBlocks<kDot, kVectors>(args, panel);
    } else {
      runPanel<kDot, kVectors>(args, panel);
    }
  }
  if constexpr (kVectors > 1) {
    if (column < b.n) runPanels<kDot, kVectors - 1>(args, column);
  }
}

template <Dot kDot>
void gemmWith(const GemmArgs& args) {
  if constexpr (kDot == Dot::kF32) return runPanels<kDot>(args, runIfFewRows(args));
  GemmArgs groups = args;
  for (int64_t* k : {&groups.kc, &groups.aOffset, &groups.b.k, &groups.bOffset}) *k /= kKR<kDot>;
  runPanels<kDot>(groups, 0);
}

}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
