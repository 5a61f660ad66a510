#include "ops/nms/scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <memory>
#include <span>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::nms::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
constexpr float kLowest = -std::numeric_limits<float>::infinity();

HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }

HWY_INLINE Vector load(const Half* from) {
  const hn::Rebind<uint16_t, Floats> bits;
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const auto narrow = hn::LoadU(bits, &from->bits);
  const Vector wide = hn::PromoteTo(kFloats, hn::BitCast(halves, narrow));
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) return wide;
  // Where Highway emulates the conversion, it reads infinity and NaN as large numbers.
  const hn::RebindToUnsigned<Floats> words;
  const auto special = hn::Gt(hn::Abs(wide), hn::Set(kFloats, 65504.0F));
  return hn::IfThenElse(special, hn::Or(wide, hn::BitCast(kFloats, hn::Set(words, 0x7F800000U))),
                        wide);
}

// Loads fewer than kLanes values. The other lanes hold NaN, which passes no comparison.
HWY_INLINE Vector loadFew(const float* from, int64_t count) {
  return hn::LoadNOr(hn::NaN(kFloats), kFloats, from, static_cast<size_t>(count));
}

HWY_INLINE Vector loadFew(const Half* from, int64_t count) {
  const hn::Rebind<uint16_t, Floats> bits;
  std::array<Half, kLanes> padded;
  hn::StoreU(hn::LoadNOr(hn::Set(bits, 0x7E00), bits, &from->bits, static_cast<size_t>(count)),
             bits, &padded[0].bits);
  return load(padded.data());
}

// Calls visit(index, load) for each vector of `count` values; load(pointer) reads that vector.
template <class Visit>
HWY_INLINE void forEachVector(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    visit(i, [i](const auto* from) HWY_ATTR { return load(from + i); });
  }
  if (i < count) {
    visit(i, [i, count](const auto* from) HWY_ATTR { return loadFew(from + i, count - i); });
  }
}

// Calls emit(lane, score) for each score above the threshold, with room for it in `out`.
template <class Emit>
HWY_INLINE void forEachAbove(Vector scores, Vector threshold, Candidates& out, const Emit& emit) {
  uint64_t passed = hn::BitsFromMask(kFloats, hn::Gt(scores, threshold));
  if (HWY_LIKELY(passed == 0)) return;
  std::array<float, kLanes> values;
  hn::StoreU(scores, kFloats, values.data());
  out.reserveMore(kLanes);
  for (; passed != 0; passed &= passed - 1) {
    const int lane = std::countr_zero(passed);
    emit(lane, values[lane]);
  }
}

// The larger of the two; `best` if `value` is NaN.
HWY_INLINE Vector larger(Vector value, Vector best) {
#if HWY_ARCH_X86
  return hn::Max(value, best);  // MAXPS returns its second operand unless the first is greater
#else
  return hn::IfThenElse(hn::Gt(value, best), value, best);
#endif
}

// The address may lie outside the tensor, where pointer arithmetic is not defined.
template <class T>
HWY_INLINE void prefetch(const T* from, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(from) + offset * sizeof(T);
  prefetchLine(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

// Scales by objectness. A box whose objectness fails scores 0 or NaN, and neither passes.
HWY_INLINE Vector weigh(Vector scores, Vector objectness, Vector threshold) {
  return hn::Mul(scores, hn::IfThenElseZero(hn::Gt(objectness, threshold), objectness));
}

// ---- Planes: the scores of one class are contiguous. ----

constexpr int64_t kTile = 16384;  // boxes whose running best stays in the cache
constexpr int64_t kAheadBytes = 1024;
constexpr int kStreams = 8;

struct RunningBest {
  alignas(64) std::array<float, kTile> score;
  alignas(64) std::array<int32_t, kTile> label;
  std::array<uint16_t, kTile / kLanes> listed;
};

// Folds the classes firstLabel, firstLabel + step, ... into the running best, for `count` boxes
// from `first`. Scores up to `floor` cannot matter, so the background costs only its read.
template <int kPlanes, class T>
HWY_INLINE void foldPlanes(const ScoreMatrix<T>& scores, int64_t first, int64_t count,
                           int64_t firstLabel, int64_t step, Vector floor, RunningBest& best) {
  const hn::RebindToSigned<Floats> ints;
  constexpr int64_t kAhead = kAheadBytes / sizeof(T);
  const int64_t stride = scores.classStride;
  const T* const planes = scores.data + firstLabel * stride + first;
  const auto largestOf = [&](const auto& read) HWY_ATTR {
    Vector top = floor;
    HWY_UNROLL(8)
    for (int k = 0; k < kPlanes; ++k) top = larger(read(planes + k * step * stride), top);
    return top;
  };
  // The first loop only lists the vectors that matter. A mispredicted branch would stall its loads.
  size_t found = 0;
  forEachVector(count, [&](int64_t i, const auto& read) HWY_ATTR {
    // Near the end of a plane, what comes next is the start of the following one.
    const int64_t ahead = i + kAhead + (i + kAhead < count ? 0 : stride - count);
    HWY_UNROLL(8)
    for (int k = 0; k < kPlanes; ++k) prefetch(planes + k * step * stride, ahead);
    best.listed[found] = static_cast<uint16_t>(i);
    found += hn::AllFalse(kFloats, hn::Gt(largestOf(read), floor)) ? 0 : 1;
  });
  const auto fold = [&](int64_t i, const auto& read) HWY_ATTR {
    Vector top = largestOf(read);
    // Among equal scores the lowest label wins, in whichever order the classes are read.
    const Vector before = hn::Load(kFloats, &best.score[i]);
    auto label = hn::IfThenElse(hn::RebindMask(ints, hn::Gt(top, before)), hn::Set(ints, INT32_MAX),
                                hn::Load(ints, &best.label[i]));
    top = hn::Max(top, before);
    HWY_UNROLL(8)
    for (int k = 0; k < kPlanes; ++k) {
      const auto isTop = hn::RebindMask(ints, hn::Eq(read(planes + k * step * stride), top));
      label = hn::IfThenElse(
          isTop, hn::Min(label, hn::Set(ints, static_cast<int32_t>(firstLabel + k * step))), label);
    }
    hn::Store(top, kFloats, &best.score[i]);
    hn::Store(label, ints, &best.label[i]);
  };
  for (const int64_t i : std::span(best.listed).first(found)) {
    if (i + kLanes <= count) {
      fold(i, [i](const T* from) HWY_ATTR { return load(from + i); });
    } else {
      fold(i, [i, count](const T* from) HWY_ATTR { return loadFew(from + i, count - i); });
    }
  }
}

template <class T>
void bestOfPlanes(const ScoreMatrix<T>& scores, float threshold, Candidates& out) {
  const Vector limit = hn::Set(kFloats, threshold);
  const float floor = scores.objectness != nullptr ? 0 : threshold;
  const auto running = std::make_unique_for_overwrite<RunningBest>();
  RunningBest& best = *running;
  for (int64_t first = 0; first < scores.boxes; first += kTile) {
    const int64_t count = std::min(kTile, scores.boxes - first);
    const int64_t padded = (count + kLanes - 1) / kLanes * kLanes;
    std::fill_n(best.score.begin(), padded, floor);
    std::fill_n(best.label.begin(), padded, 0);
    // Memory is fastest when read in several long streams: each takes an equal share of the
    // classes.
    const int64_t share = scores.classes / kStreams;
    for (int64_t label = 0; label < share; ++label) {
      foldPlanes<kStreams>(scores, first, count, label, share, hn::Set(kFloats, floor), best);
    }
    int64_t label = kStreams * share;
    if (label + kStreams / 2 <= scores.classes) {
      foldPlanes<kStreams / 2>(scores, first, count, label, 1, hn::Set(kFloats, floor), best);
      label += kStreams / 2;
    }
    for (; label < scores.classes; ++label) {
      foldPlanes<1>(scores, first, count, label, 0, hn::Set(kFloats, floor), best);
    }

    forEachVector(count, [&](int64_t i, const auto& read) HWY_ATTR {
      Vector score = hn::Load(kFloats, &best.score[i]);
      if (scores.objectness) score = weigh(score, read(scores.objectness + first), limit);
      if (scores.coordinates != nullptr && !hn::AllFalse(kFloats, hn::Gt(score, limit))) {
        for (int64_t k = 0; k < 4; ++k) {
          prefetch(scores.coordinates, k * scores.classStride + first + i);
        }
      }
      forEachAbove(score, limit, out, [&](int lane, float value) {
        out.add(value, first + i + lane, best.label[i + lane]);
      });
    });
  }
}

template <class T>
void allOfPlanes(const ScoreMatrix<T>& scores, float threshold, int64_t background,
                 Candidates& out) {
  const Vector limit = hn::Set(kFloats, threshold);
  for (int64_t label = 0; label < scores.classes; ++label) {
    if (label == background) continue;
    const T* plane = scores.data + label * scores.classStride;
    forEachVector(scores.boxes, [&](int64_t i, const auto& read) HWY_ATTR {
      Vector score = read(plane);
      if (scores.objectness) score = weigh(score, read(scores.objectness), limit);
      forEachAbove(score, limit, out,
                   [&](int lane, float value) { out.add(value, i + lane, label); });
    });
  }
}

// ---- Rows: the scores of one box are contiguous. ----

// Sets one bit per row whose value is above the threshold.
template <class T>
HWY_INLINE void testRows(const T* value, int64_t stride, int64_t count, Vector limit,
                         uint64_t* masks) {
  constexpr int64_t kColumn = 1024;
  constexpr int kUnrolled = 16;
  std::array<T, kColumn> column;
  for (int64_t first = 0; first < count; first += kColumn) {
    const int64_t rows = std::min(kColumn, count - first);
    // Unrolled, each load has a long stride of its own, and the hardware fetches just these cache
    // lines. In a plain loop it streams in the whole tensor, which takes four times as long.
    int64_t row = 0;
    HWY_UNROLL(1)
    for (; row + kUnrolled <= rows; row += kUnrolled) {
      HWY_UNROLL(16)
      for (int i = 0; i < kUnrolled; ++i, value += stride) {
        prefetch(value, 64 * stride);
        column[row + i] = *value;
      }
    }
    for (; row < rows; ++row, value += stride) column[row] = *value;

    std::fill_n(masks + first / 64, (rows + 63) / 64, 0);
    forEachVector(rows, [&](int64_t i, const auto& read) HWY_ATTR {
      masks[(first + i) / 64] |= hn::BitsFromMask(kFloats, hn::Gt(read(column.data()), limit))
                                 << i % 64;
    });
  }
}

// Calls visit(box, row, objectness) for each box whose objectness passes. The other rows, which
// are nearly all, are touched in one cache line only.
template <class T, class Visit>
HWY_INLINE void forEachRow(const ScoreMatrix<T>& scores, float threshold, const Visit& visit) {
  const int64_t stride = scores.boxStride;
  if (scores.objectness == nullptr) {
    for (int64_t box = 0; box < scores.boxes; ++box) visit(box, scores.data + box * stride, 1.0F);
    return;
  }
  // Testing and visiting take long turns, since reading whole rows disturbs the prefetcher.
  constexpr int64_t kTurn = 32768;
  const T* objectness = scores.objectness;
  std::array<uint64_t, kTurn / 64> masks;
  for (int64_t first = 0; first < scores.boxes; first += kTurn) {
    const int64_t count = std::min(kTurn, scores.boxes - first);
    testRows(objectness + first * stride, stride, count, hn::Set(kFloats, threshold), masks.data());
    // Each row is fetched some visits before its own.
    std::array<int64_t, 16> waiting;
    size_t seen = 0;
    const auto visitWaiting = [&](size_t turn) HWY_ATTR {
      const int64_t box = waiting[turn % waiting.size()];
      visit(box, scores.data + box * stride, static_cast<float>(objectness[box * stride]));
    };
    for (int64_t at = 0; at < count; at += 64) {
      for (uint64_t rest = masks[at / 64]; rest != 0; rest &= rest - 1, ++seen) {
        const int64_t box = first + at + std::countr_zero(rest);
        // From the coordinates, which NMS will want, to the last score.
        for (int64_t c = -5; c < scores.classes; c += 64 / sizeof(T)) {
          prefetch(scores.data, box * stride + c);
        }
        prefetch(scores.data, box * stride + scores.classes - 1);
        if (seen >= waiting.size()) visitWaiting(seen);
        waiting[seen % waiting.size()] = box;
      }
    }
    for (size_t turn = seen - std::min(seen, waiting.size()); turn < seen; ++turn) {
      visitWaiting(turn);
    }
  }
}

template <class T>
void bestOfRows(const ScoreMatrix<T>& scores, float threshold, Candidates& out) {
  const Vector limit = hn::Set(kFloats, threshold);
  forEachRow(scores, threshold, [&](int64_t box, const T* row, float objectness) HWY_ATTR {
    Vector top = hn::Set(kFloats, kLowest);
    forEachVector(scores.classes,
                  [&](int64_t, const auto& read) HWY_ATTR { top = larger(read(row), top); });
    if (hn::AllFalse(kFloats, hn::Gt(hn::Mul(top, hn::Set(kFloats, objectness)), limit))) return;

    top = hn::MaxOfLanes(kFloats, top);
    int64_t label = scores.classes;
    forEachVector(scores.classes, [&](int64_t i, const auto& read) HWY_ATTR {
      const uint64_t equal = hn::BitsFromMask(kFloats, hn::Eq(read(row), top));
      label = std::min(label, equal != 0 ? i + std::countr_zero(equal) : scores.classes);
    });
    out.reserveMore(1);
    out.add(hn::GetLane(top) * objectness, box, label);
  });
}

template <class T>
void allOfRows(const ScoreMatrix<T>& scores, float threshold, int64_t background, Candidates& out) {
  const Vector limit = hn::Set(kFloats, threshold);
  if (scores.objectness == nullptr && scores.boxStride == scores.classes) {
    // Rows without gaps are one long row, which fills the vectors however few the classes are.
    const auto classes = static_cast<uint32_t>(scores.classes);
    forEachVector(scores.boxes * scores.classes, [&](int64_t i, const auto& read) HWY_ATTR {
      forEachAbove(read(scores.data), limit, out, [&](int lane, float value) {
        const auto at = static_cast<uint32_t>(i + lane);
        if (at % classes != background) out.add(value, at / classes, at % classes);
      });
    });
    return;
  }
  forEachRow(scores, threshold, [&](int64_t box, const T* row, float objectness) HWY_ATTR {
    forEachVector(scores.classes, [&](int64_t i, const auto& read) HWY_ATTR {
      const Vector score = hn::Mul(read(row), hn::Set(kFloats, objectness));
      forEachAbove(score, limit, out, [&](int lane, float value) {
        if (i + lane != background) out.add(value, box, i + lane);
      });
    });
  });
}

}  // namespace
}  // namespace graft::ops::nms::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::nms {

template <class T>
void collectBestClass(const ScoreMatrix<T>& scores, float threshold, Candidates& out) {
  if (scores.boxes == 0 || scores.classes == 0) return;
  const auto scan = scores.boxStride == 1 ? GRAFT_SIMD_DISPATCH(bestOfPlanes<T>)
                                          : GRAFT_SIMD_DISPATCH(bestOfRows<T>);
  scan(scores, threshold, out);
}

template <class T>
void collectAllClasses(const ScoreMatrix<T>& scores, float threshold, int64_t background,
                       Candidates& out) {
  if (scores.boxes == 0 || scores.classes == 0) return;
  const auto scan = scores.boxStride == 1 ? GRAFT_SIMD_DISPATCH(allOfPlanes<T>)
                                          : GRAFT_SIMD_DISPATCH(allOfRows<T>);
  scan(scores, threshold, background, out);
}

template void collectBestClass(const ScoreMatrix<float>&, float, Candidates&);
template void collectBestClass(const ScoreMatrix<Half>&, float, Candidates&);
template void collectAllClasses(const ScoreMatrix<float>&, float, int64_t, Candidates&);
template void collectAllClasses(const ScoreMatrix<Half>&, float, int64_t, Candidates&);

}  // namespace graft::ops::nms
#endif
