#include "engine/cpu/kernels/int8/pack_inputs.h"

#include "engine/cpu/kernels/int8/gemm.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/pack_inputs.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// A vector may reach beyond the last pixel that is written.
template <int64_t kElementBytes>
void copyPixels(Matrix<const uint8_t> from, uint8_t flip, Matrix<uint8_t> to, int64_t count,
                int64_t channels) {
  if (from.stride == channels && to.stride == channels * kElementBytes) {
    channels *= std::exchange(count, 1);
  }
  for (int64_t x = 0; x < count; ++x) {
    const uint8_t* in = from.data + x * from.stride;
    uint8_t* out = to.data + x * to.stride;
    forBytes(channels, [&]<class D>(D d, int64_t i, auto lanes) HWY_ATTR {
      const auto bytes = hn::Xor(lanes.load(d, in + i), hn::Set(d, flip));
      if constexpr (kElementBytes == 1) {
        hn::StoreU(bytes, d, out + i);
      } else {
        const hn::Repartition<uint16_t, D> words;
        auto* wide = reinterpret_cast<uint16_t*>(out) + i;
        hn::StoreU(hn::PromoteLowerTo(words, bytes), words, wide);
        hn::StoreU(hn::PromoteUpperTo(words, bytes), words, wide + hn::MaxLanes(words));
      }
    });
  }
}

// A word for each pixel, from `channels` planes: at most as many as a word holds.
void interleavePlanes(Matrix<const uint8_t> from, int64_t channels, uint8_t flip,
                      int64_t elementBytes, int64_t count, const auto& store) {
  forVectors(count, [&](int64_t x, auto /*lanes*/) HWY_ATTR {
    Ints word = hn::Zero(kInts);
    for (int64_t c = 0; c < channels; ++c) {
      const uint8_t* in = from.data + c * from.stride + x;
      const auto bytes =
          x + kLanes <= count ? hn::LoadU(kLaneBytes, in) : hn::LoadN(kLaneBytes, in, count - x);
      const Ints wide = hn::PromoteTo(kInts, hn::Xor(bytes, hn::Set(kLaneBytes, flip)));
      word = hn::Or(word, hn::ShiftLeftSame(wide, static_cast<int>(8 * elementBytes * c)));
    }
    store(x, word);
  });
}

void copyFromPlanes(const InputPacking& p, const uint8_t* from, uint8_t flip, int64_t count,
                    uint8_t* to) {
  auto* words = reinterpret_cast<int32_t*>(to);
  const int64_t stride = p.in.channelStride;
  if (p.pixelBytes == 4) {
    return interleavePlanes({from, stride}, p.in.channels, flip, p.elementBytes, count,
                            [&](int64_t x, Ints word)
                                HWY_ATTR { hn::StoreU(word, kInts, words + x); });
  }
  auto* firsts = scratch<int32_t>(Slot::kPointers, count + kLanes);
  interleavePlanes({from, stride}, 2, flip, 2, count,
                   [&](int64_t x, Ints word) HWY_ATTR { hn::StoreU(word, kInts, firsts + x); });
  interleavePlanes({from + 2 * stride, stride}, p.in.channels - 2, flip, 2, count,
                   [&](int64_t x, Ints word) HWY_ATTR {
                     hn::StoreInterleaved2(hn::LoadU(kInts, firsts + x), word, kInts,
                                           words + 2 * x);
                   });
}

// The inputs from `left` on, with their padding, as dense pixels of the GEMM's elements.
const uint8_t* lineOf(const InputPacking& p, int64_t y, int64_t left, int64_t count) {
  auto* line = scratch<uint8_t>(Slot::kLine, count * p.pixelBytes + 3 * kSlotBytes);
  const Images& in = p.in;
  const auto copy = p.elementBytes == 1 ? copyPixels<1> : copyPixels<2>;
  const auto pad = [&](int64_t begin, int64_t end) {
    copy({p.padding, 0}, p.inputOffset, {line + begin * p.pixelBytes, p.pixelBytes}, end - begin,
         in.channels);
  };
  const int64_t begin = y < 0 || y >= in.height ? count : std::clamp<int64_t>(-left, 0, count);
  const int64_t end = std::clamp(in.width - left, begin, count);
  pad(0, begin);
  if (begin < end) {
    const uint8_t* from = in.at<uint8_t>(0, y, left + begin);
    const uint8_t flip = (in.type == kInt8 ? 0x80 : 0) ^ p.inputOffset;
    uint8_t* to = line + begin * p.pixelBytes;
    if (in.channelStride == 1 || in.channels == 1) {
      copy({from, in.pixelStride}, flip, {to, p.pixelBytes}, end - begin, in.channels);
    } else {
      copyFromPlanes(p, from, flip, end - begin, to);
    }
  }
  pad(end, count);
  return line;
}

void packRow(const InputPacking& packing, int64_t y, uint8_t* to) {
  const InputPacking p = packing;
  const int64_t left = p.x.input(p.first);
  const int64_t inputs = (p.count - 1) * p.x.stride + p.x.reach();
  if (p.x.taps == 1 && p.elementBytes == 1 && p.in.channelStride == 1 && y >= 0 &&
      y < p.in.height && left >= 0 && left + inputs <= p.in.width) {
    const uint8_t flip = (p.in.type == kInt8 ? 0x80 : 0) ^ p.inputOffset;
    const uint8_t* from = p.in.at<uint8_t>(0, y, left);
    for (int64_t x = 0; x < p.count; ++x, from += p.x.stride * p.in.pixelStride, to += kSlotBytes) {
      forBytes(p.in.channels, [&](auto d, int64_t i, auto lanes) HWY_ATTR {
        const auto at = static_cast<uint64_t>(i);
        hn::Store(hn::Xor(lanes.load(d, from + i), hn::Set(d, flip)), d,
                  to + at / kSlotBytes * p.planeBytes + at % kSlotBytes);
      });
    }
    return;
  }
  const uint8_t* line = lineOf(p, y, left, inputs);
  const int64_t step = p.x.stride * p.pixelBytes;
  for (int64_t run = 0; run < p.runs; ++run) {
    for (int64_t slot = 0; slot < p.runSlots; ++slot, to += p.planeBytes) {
      const uint8_t* from = line + run * p.x.dilation * p.pixelBytes + slot * kSlotBytes;
      HWY_UNROLL(4)
      for (int64_t x = 0; x < p.count; ++x) {
        for (int64_t i = 0; i < kSlotBytes; i += 4 * kLanes) {
          hn::Store(hn::LoadU(kBytes, from + x * step + i), kBytes, to + x * kSlotBytes + i);
        }
      }
    }
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void packInputRow(const InputPacking& packing, int64_t y, uint8_t* to) {
  GRAFT_SIMD_DISPATCH(packRow)(packing, y, to);
}

}  // namespace graft::engine::cpu
#endif
