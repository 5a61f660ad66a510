#include "ops/common/gather.h"

#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/gather.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Folds weighted taps into one result.
template <class D, Reduction kReduction>
struct Accumulator {
  hn::Vec<D> sum;
  hn::Vec<D> best;

  HWY_INLINE void start() {
    sum = hn::Zero(D());
    best = hn::Set(D(), -INFINITY);
  }

  HWY_INLINE void add(int64_t tap, hn::Vec<D> weight, hn::Vec<D> value) {
    sum = hn::MulAdd(weight, value, sum);
    if (kReduction == Reduction::kSum ||
        (kReduction == Reduction::kLargestSample && tap % 4 != 3)) {
      return;
    }
    best = hn::Max(sum, best);
    sum = hn::Zero(D());
  }

  HWY_INLINE hn::Vec<D> result() const { return kReduction == Reduction::kSum ? sum : best; }
};

// Several points at once hide the latency of the sums.
template <Reduction kReduction, int64_t kPitch, int kPoints>
HWY_INLINE void gatherPoints(const float* block, const Taps taps, int64_t count, int64_t first,
                             float* pixels) {
  const hn::CappedTag<float, kPitch> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  constexpr int kVectors = kPitch / kLanes;
  std::array<Accumulator<decltype(d), kReduction>, size_t{kPoints} * kVectors> results;
  for (auto& result : results) result.start();
  for (int64_t tap = 0, at = first; tap < count; ++tap, at += taps.stride) {
    HWY_UNROLL(8)
    for (int point = 0; point < kPoints; ++point) {
      const float* source = block + int64_t{taps.pixel[at + point]} * kPitch;
      const auto weight = hn::Set(d, taps.weight[at + point]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        results[point * kVectors + v].add(tap, weight, hn::LoadU(d, source + v * kLanes));
      }
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kPoints * kVectors; ++i) {
    hn::StoreU(results[i].result(), d, pixels + first * kPitch + i * kLanes);
  }
}

template <Reduction kReduction, int64_t kPitch>
void gatherBlockBy(const float* block, const Piece piece, const Taps taps, float* pixels) {
  constexpr int kVectors = kPitch / hn::MaxLanes(hn::CappedTag<float, kPitch>());
  constexpr int kPoints = std::max((kReduction == Reduction::kSum ? 8 : 4) / kVectors, 1);
  int64_t point = 0;
  for (; point + kPoints <= piece.points; point += kPoints) {
    gatherPoints<kReduction, kPitch, kPoints>(block, taps, piece.taps, point, pixels);
  }
  for (; point < piece.points; ++point) {
    gatherPoints<kReduction, kPitch, 1>(block, taps, piece.taps, point, pixels);
  }
}

template <Reduction kReduction, class D = hn::CappedTag<float, 16>>
void gatherPlanesBy(Planes<const float> map, const Piece piece, const Taps taps,
                    int64_t outStride) {
  const D d;
  const hn::RebindToSigned<D> ints;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(d));
  if constexpr (kStep > 1) {
    if (piece.points < kStep) {
      return gatherPlanesBy<kReduction, hn::CappedTag<float, 1>>(map, piece, taps, outStride);
    }
  }
  for (int64_t channel = 0; channel < map.channels; ++channel) {
    const float* plane = map.data + channel * map.stride;
    for (int64_t next = 0; next < piece.points; next += kStep) {
      const int64_t first = std::min(next, piece.points - kStep);
      Accumulator<D, kReduction> result;
      result.start();
      for (int64_t tap = 0, at = first; tap < piece.taps; ++tap, at += taps.stride) {
        const auto pixels = hn::LoadU(ints, taps.pixel + at);
        const auto values = hn::GatherIndex(d, plane, hn::Max(pixels, hn::Zero(ints)));
        const auto outside = hn::RebindMask(d, hn::Lt(pixels, hn::Zero(ints)));
        result.add(tap, hn::LoadU(d, taps.weight + at), hn::IfThenZeroElse(outside, values));
      }
      hn::StoreU(result.result(), d, piece.out + channel * outStride + first);
    }
  }
}

template <int64_t kPitch>
void gatherBlockOf(const float* block, const Piece& piece, const Taps& taps, Reduction reduction,
                   float* pixels) {
  using enum Reduction;
  if (reduction == kSum) return gatherBlockBy<kSum, kPitch>(block, piece, taps, pixels);
  if (reduction == kLargestTap) {
    return gatherBlockBy<kLargestTap, kPitch>(block, piece, taps, pixels);
  }
  gatherBlockBy<kLargestSample, kPitch>(block, piece, taps, pixels);
}

void gatherAnyBlock(const PackedBlock& block, const Piece& piece, const Taps& taps,
                    Reduction reduction, float* pixels) {
  if (block.pitch() == 4) return gatherBlockOf<4>(block.data(), piece, taps, reduction, pixels);
  if (block.pitch() == 8) return gatherBlockOf<8>(block.data(), piece, taps, reduction, pixels);
  gatherBlockOf<kBlock>(block.data(), piece, taps, reduction, pixels);
}

void gatherAnyPlanes(Planes<const float> map, const Piece& piece, const Taps& taps,
                     Reduction reduction, int64_t outStride) {
  using enum Reduction;
  if (reduction == kSum) return gatherPlanesBy<kSum>(map, piece, taps, outStride);
  if (reduction == kLargestTap) return gatherPlanesBy<kLargestTap>(map, piece, taps, outStride);
  gatherPlanesBy<kLargestSample>(map, piece, taps, outStride);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void gatherBlock(const PackedBlock& block, const Piece& piece, const Taps& taps,
                 Reduction reduction, float* pixels) {
  GRAFT_SIMD_DISPATCH(gatherAnyBlock)(block, piece, taps, reduction, pixels);
}

void gatherPlanes(Planes<const float> map, const Piece& piece, const Taps& taps,
                  Reduction reduction, int64_t outStride) {
  GRAFT_SIMD_DISPATCH(gatherAnyPlanes)(map, piece, taps, reduction, outStride);
}

}  // namespace graft::ops
#endif
