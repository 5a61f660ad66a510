#include "ops/nms/scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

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
  hn::StoreU(hn::LoadNOr(hn::Set(bits, 0x7E00), bits, &from->bits, static_cast<size_t>(count)), bits,
             &padded[0].bits);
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
  return hn::IfThenElse(hn::Gt(value, best), value, best);
}

// Scales by objectness. A box whose objectness fails scores 0 or NaN, and neither passes.
HWY_INLINE Vector weigh(Vector scores, Vector objectness, Vector threshold) {
  return hn::Mul(scores, hn::IfThenElseZero(hn::Gt(objectness, threshold), objectness));
}

// ---- Planes: the scores of one class are contiguous. ----

constexpr int64_t kTile = 4096;  // boxes whose running best stays in the cache

struct RunningBest {
  alignas(64) std::array<float, kTile> score;
  alignas(64) std::array<int32_t, kTile> label;
};

template <int kPlanes, class T>
HWY_INLINE void foldPlanes(const T* planes, int64_t stride, int64_t firstLabel, int64_t count,
                           RunningBest& best) {
  const hn::RebindToSigned<Floats> ints;
  forEachVector(count, [&](int64_t i, const auto& read) HWY_ATTR {
    Vector score = hn::Load(kFloats, &best.score[i]);
    auto label = hn::Load(ints, &best.label[i]);
    HWY_UNROLL(8)
    for (int plane = 0; plane < kPlanes; ++plane) {
      const Vector value = read(planes + plane * stride);
      const auto better = hn::Gt(value, score);
      score = hn::IfThenElse(better, value, score);
      label = hn::IfThenElse(hn::RebindMask(ints, better),
                             hn::Set(ints, static_cast<int32_t>(firstLabel + plane)), label);
    }
    hn::Store(score, kFloats, &best.score[i]);
    hn::Store(label, ints, &best.label[i]);
  });
}

template <class T>
void bestOfPlanes(const ScoreMatrix<T>& scores, float threshold, Candidates& out) {
  constexpr int kStreams = 8;  // planes read side by side; more would outrun the prefetcher
  const Vector limit = hn::Set(kFloats, threshold);
  RunningBest best;
  for (int64_t first = 0; first < scores.boxes; first += kTile) {
    const int64_t count = std::min(kTile, scores.boxes - first);
    const int64_t padded = (count + kLanes - 1) / kLanes * kLanes;
    std::fill_n(best.score.begin(), padded, kLowest);
    std::fill_n(best.label.begin(), padded, 0);
    const auto plane = [&](int64_t label) { return scores.data + label * scores.classStride + first; };
    int64_t label = 0;
    for (; label + kStreams <= scores.classes; label += kStreams) {
      foldPlanes<kStreams>(plane(label), scores.classStride, label, count, best);
    }
    for (; label < scores.classes; ++label) foldPlanes<1>(plane(label), 0, label, count, best);

    forEachVector(count, [&](int64_t i, const auto& read) HWY_ATTR {
      Vector score = hn::Load(kFloats, &best.score[i]);
      if (scores.objectness) score = weigh(score, read(scores.objectness + first), limit);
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

// Calls visit(box, row, objectness) for each box whose objectness passes. The other rows, which
// are nearly all, are touched in one cache line only.
template <class T, class Visit>
HWY_INLINE void forEachRow(const ScoreMatrix<T>& scores, float threshold, const Visit& visit) {
  const int64_t stride = scores.boxStride;
  if (scores.objectness == nullptr) {
    for (int64_t box = 0; box < scores.boxes; ++box) visit(box, scores.data + box * stride, 1.0F);
    return;
  }
  constexpr int64_t kBlock = 512;
  constexpr int64_t kLine = 64 / sizeof(T);
  constexpr int64_t kAhead = 8;
  std::array<int32_t, kBlock> passed;
  for (int64_t first = 0; first < scores.boxes; first += kBlock) {
    const int64_t end = std::min(first + kBlock, scores.boxes);
    int64_t count = 0;
    for (int64_t box = first; box < end; ++box) {
      passed[count] = static_cast<int32_t>(box);
      count += static_cast<float>(scores.objectness[box * stride]) > threshold ? 1 : 0;
    }
    for (int64_t i = -kAhead; i < count; ++i) {
      if (i + kAhead < count) {
        const T* row = scores.data + passed[i + kAhead] * stride;
        for (int64_t at = kLine; at < scores.classes; at += kLine) __builtin_prefetch(row + at);
        __builtin_prefetch(row + scores.classes - 1);
      }
      if (i < 0) continue;
      const int64_t box = passed[i];
      visit(box, scores.data + box * stride, static_cast<float>(scores.objectness[box * stride]));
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
