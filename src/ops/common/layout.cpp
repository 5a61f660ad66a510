#include "ops/common/layout.h"

#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/layout.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/common/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

// Only four planes are touched at a time: their strides are often powers of two, and more would
// evict each other from the cache.

// The last vector overlaps the one before. Fewer pixels than one take a narrower vector.
template <class D>
HWY_INLINE void interleaveFour(D d, const std::array<const float*, 4>& planes, int64_t count,
                               float* pixels, int64_t pitch) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  if (count < kLanes) {
    if constexpr (kLanes > 4) return interleaveFour(hn::Half<D>(), planes, count, pixels, pitch);
    for (int64_t i = 0; i < count * 4; ++i) pixels[i / 4 * pitch + i % 4] = planes[i % 4][i / 4];
    return;
  }
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    auto a = hn::LoadU(d, planes[0] + i);
    auto b = hn::LoadU(d, planes[1] + i);
    auto c = hn::LoadU(d, planes[2] + i);
    auto e = hn::LoadU(d, planes[3] + i);
    transposeBlocks(d, a, b, c, e);
    storeBlocks(a, d, pixels + i * pitch, pitch);
    storeBlocks(b, d, pixels + (i + 1) * pitch, pitch);
    storeBlocks(c, d, pixels + (i + 2) * pitch, pitch);
    storeBlocks(e, d, pixels + (i + 3) * pitch, pitch);
  }
}

// Where planes are the same, the first is the one that counts.
template <class D>
HWY_INLINE void deinterleaveFour(D d, const float* pixels, int64_t pitch, int64_t count,
                                 const std::array<float*, 4>& planes) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  if (count < kLanes) {
    if constexpr (kLanes > 4) return deinterleaveFour(hn::Half<D>(), pixels, pitch, count, planes);
    for (int64_t i = count * 4; i-- > 0;) planes[i % 4][i / 4] = pixels[i / 4 * pitch + i % 4];
    return;
  }
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    auto a = loadBlocks(d, pixels + i * pitch, pitch);
    auto b = loadBlocks(d, pixels + (i + 1) * pitch, pitch);
    auto c = loadBlocks(d, pixels + (i + 2) * pitch, pitch);
    auto e = loadBlocks(d, pixels + (i + 3) * pitch, pitch);
    transposeBlocks(d, a, b, c, e);
    hn::StoreU(e, d, planes[3] + i);
    hn::StoreU(c, d, planes[2] + i);
    hn::StoreU(b, d, planes[1] + i);
    hn::StoreU(a, d, planes[0] + i);
  }
}

template <class T>
HWY_INLINE std::array<T*, 4> fourPlanes(Planes<T> planes, int64_t channel, int64_t pixel) {
  const auto at = [&](int64_t c) {
    return planes.data + std::min(c, planes.channels - 1) * planes.stride + pixel;
  };
  return {at(channel), at(channel + 1), at(channel + 2), at(channel + 3)};
}

void interleaveAll(Planes<const float> from, int64_t count, float* pixels, int64_t pitch,
                   int64_t width) {
  constexpr int64_t kStep = 64;
  for (int64_t first = 0; first < count; first += kStep) {
    const bool more = first + 3 * kStep <= count;
    for (int64_t channel = 0; channel < width; channel += 4) {
      const auto planes = fourPlanes(from, channel, first);
      for (int64_t line = 0; more && line < 16; ++line) {
        prefetchLine<2>(planes[line / 4] + 2 * kStep + line % 4 * 16);
      }
      interleaveFour(hn::ScalableTag<float>(), planes, std::min(kStep, count - first),
                     pixels + first * pitch + channel, pitch);
    }
  }
}

void deinterleaveAll(const float* pixels, int64_t pitch, int64_t count, Planes<float> to) {
  for (int64_t channel = 0; channel < to.channels; channel += 4) {
    deinterleaveFour(hn::ScalableTag<float>(), pixels + channel, pitch, count,
                     fourPlanes(to, channel, 0));
  }
}

// Only whole cache lines are streamed.
void stream(const float* from, int64_t count, float* to) {
  const hn::ScalableTag<float> d;
  const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) % 64 / sizeof(float));
  const int64_t begin = std::min((16 - offset) % 16, count);
  const int64_t end = begin + (count - begin) / 16 * 16;
  std::copy_n(from, begin, to);
  for (int64_t i = begin; i < end; i += hn::MaxLanes(d)) {
    hn::Stream(hn::LoadU(d, from + i), d, to + i);
  }
  std::copy(from + end, from + count, to + end);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

void interleave(Planes<const float> from, int64_t count, float* pixels, int64_t pitch,
                int64_t width) {
  GRAFT_SIMD_DISPATCH(interleaveAll)(from, count, pixels, pitch, width);
}

void deinterleave(const float* pixels, int64_t pitch, int64_t count, Planes<float> to) {
  GRAFT_SIMD_DISPATCH(deinterleaveAll)(pixels, pitch, count, to);
}

void writeOut(const float* pixels, int64_t pitch, int64_t count, Planes<float> to, int64_t total) {
  constexpr int64_t kCached = int64_t{1} << 22;
  constexpr int64_t kRoom = 4096;
  alignas(64) std::array<float, kRoom> planes;
  const int64_t size = to.channels * count;
  if (total <= kCached || count != to.stride || size > kRoom) {
    return deinterleave(pixels, pitch, count, to);
  }
  deinterleave(pixels, pitch, count, {planes.data(), to.channels, count});
  GRAFT_SIMD_DISPATCH(stream)(planes.data(), size, to.data);
}

void finishWriting() { hwy::FlushStream(); }

PackedBlock::PackedBlock(const op::Call& call, Planes<const float> map, int64_t first,
                         std::span<const uint8_t> footprint)
    : channels_(std::min(kBlock, map.channels - first)),
      memory_(call.scratch<float>(kBlock + map.stride * pitch())) {
  float* pixels = std::fill_n(memory_.get(), kBlock, 0.0F);
  const auto pack = [&](int64_t begin, int64_t end) {
    interleave({map.data + first * map.stride + begin, channels_, map.stride},
               std::min(end, map.stride) - begin, pixels + begin * pitch(), pitch(), pitch());
  };
  if (footprint.empty()) pack(0, map.stride);
  for (auto at = footprint.begin(); (at = std::find(at, footprint.end(), 1)) != footprint.end();) {
    const int64_t begin = at - footprint.begin();
    at = std::find(at, footprint.end(), 0);
    pack(begin * kRun, (at - footprint.begin()) * kRun);
  }
}

}  // namespace graft::ops
#endif
