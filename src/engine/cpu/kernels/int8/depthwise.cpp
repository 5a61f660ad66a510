#include <cstring>

#include "engine/cpu/kernels/int8/convolution.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/vector-inl.h"

#ifndef GRAFT_ENGINE_CPU_INT8_DEPTHWISE_ONCE
#define GRAFT_ENGINE_CPU_INT8_DEPTHWISE_ONCE
namespace graft::engine::cpu {

/// A part of one image's output, for one vector of channels.
struct DepthwiseStrip {
  const Int8Convolution* c;
  const int32_t* weights;
  int64_t tapsPerWord, words;
  int64_t image, channel, top, rows, left, columns;
};

}  // namespace graft::engine::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTile = 8;

// Word i of a line holds pixel i in its lowest element, and the pixels before it above that.
template <int64_t kKR, class Lanes>
HWY_INLINE void packLine(const DepthwiseStrip& s, int64_t y, int64_t count, Lanes lanes,
                         int32_t* line) {
  const Images& in = s.c->in;
  const int64_t left = s.c->window.x.input(s.left);
  const int64_t begin = y < 0 || y >= in.height ? count : std::clamp<int64_t>(-left, 0, count);
  const int64_t end = std::clamp(in.width - left, begin, count);
  const Ints pad = hn::PromoteTo(kInts, lanes.load(kLaneBytes, s.c->padding + s.channel));
  const Ints flip = hn::Set(kInts, in.type == kInt8 ? 0x80 : 0);
  constexpr int kBits = 32 / kKR;
  Ints word = hn::Zero(kInts);
  const auto push = [&](int64_t i, Ints pixel) HWY_ATTR {
    word = hn::Xor(hn::ShiftLeft<kBits>(word), pixel);
    hn::Store(word, kInts, line + i * kLanes);
  };
  for (int64_t i = 0; i < begin; ++i) push(i, pad);
  const uint8_t* from =
      begin < end ? in.at<uint8_t>(s.image, y, left + begin) + s.channel : nullptr;
  const int64_t step = in.pixelStride;
  const auto pixel = [&](int64_t i) HWY_ATTR {
    return hn::Xor(hn::PromoteTo(kInts, lanes.load(kLaneBytes, from + (i - begin) * step)), flip);
  };
  int64_t i = begin;
  for (; i + 2 <= end; i += 2) {  // two at a time halve the chain of shifts
    const Ints first = pixel(i);
    const Ints pair = hn::Xor(hn::ShiftLeft<kBits>(first), pixel(i + 1));
    hn::Store(hn::Xor(hn::ShiftLeft<kBits>(word), first), kInts, line + i * kLanes);
    if constexpr (kKR == 4) {
      word = hn::Xor(hn::ShiftLeft<16>(word), pair);
    } else {
      word = pair;
    }
    hn::Store(word, kInts, line + (i + 1) * kLanes);
  }
  if (i < end) push(i, pixel(i));
  for (i = end; i < count; ++i) push(i, pad);
}

// The packed lines under the window are a ring.
template <int64_t kKR, int64_t kStride, class Lanes>
HWY_INLINE void runStrip(const DepthwiseStrip& s, Lanes lanes) {
  const Int8Convolution& c = *s.c;
  const auto [y, x] = c.window;
  const int64_t stride = kStride > 0 ? kStride : x.stride;
  const int64_t inputs = (s.columns - 1) * stride + x.reach();
  const int64_t pitch = (inputs | 1) * kLanes;
  const int64_t ring = std::min(y.reach(), c.in.height);  // and one line of padding
  auto* lines = scratch<int32_t>(Slot::kInputs, (ring + 1) * pitch + kTile * stride * kLanes);
  int32_t* padding = lines + ring * pitch;
  const int64_t terms = y.taps * s.words;
  auto* sources = scratch<const int32_t*>(Slot::kPointers, terms);
  // Whole rows follow each other in the output, so several share a call of the output stage.
  const int64_t batch = s.columns == x.outputs ? ceilDiv(48, s.columns) : 1;
  auto* sums = scratch<int32_t>(Slot::kSums, (batch * s.columns + kTile) * kLanes);
  if (y.input(s.top) < 0 || y.input(s.top + s.rows - 1) + y.reach() > c.in.height) {
    packLine<kKR>(s, -1, inputs, lanes, padding);
  }
  const Ints initial = hn::LoadU(kInts, c.initial + s.channel);
  const auto lineOf = [&](int64_t row) {
    return lines + static_cast<uint32_t>(row) % static_cast<uint32_t>(ring) * pitch;
  };
  for (int64_t row = 0, packed = 0, held = 0; row < s.rows; ++row) {
    const auto [low, high] = y.inputsOf(s.top + row, s.top + row + 1, c.in.height);
    for (packed = std::max(packed, low); packed < high; ++packed) {
      packLine<kKR>(s, packed, inputs, lanes, lineOf(packed));
    }
    for (int64_t tap = 0; tap < y.taps; ++tap) {
      const int64_t input = y.input(s.top + row, tap);
      const int32_t* line = input < 0 || input >= c.in.height ? padding : lineOf(input);
      for (int64_t word = 0; word < s.words; ++word) {
        sources[tap * s.words + word] =
            line + (std::min((word + 1) * s.tapsPerWord, x.taps) - 1) * x.dilation * kLanes;
      }
    }
    for (int64_t column = 0; column < s.columns; column += kTile) {
      std::array<Ints, kTile> tile;
      tile.fill(initial);
      for (int64_t term = 0; term < terms; ++term) {
        const Ints weights = hn::Load(kInts, s.weights + term * kLanes);
        const int32_t* from = sources[term] + column * stride * kLanes;
        HWY_UNROLL(8)
        for (int64_t i = 0; i < kTile; ++i) {
          tile[i] = dot<kKR>(tile[i], hn::Load(kInts, from + i * stride * kLanes), weights);
        }
      }
      int32_t* to = sums + (held * s.columns + column) * kLanes;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kTile; ++i) hn::Store(tile[i], kInts, to + i * kLanes);
    }
    if (++held < batch && row + 1 < s.rows) continue;
    const int64_t first = (s.image * y.outputs + s.top + row + 1 - held) * x.outputs + s.left;
    requantise(c.stage, {sums, kLanes, kInt32}, c.out.from(first, s.channel),
               std::exchange(held, 0) * s.columns, s.channel,
               std::min(kLanes, c.in.channels - s.channel));
  }
}

template <int64_t kKR>
void runWith(const DepthwiseStrip& s) {
  const int64_t stride = s.c->window.x.stride;
  const int64_t channels = s.c->in.channels - s.channel;
  if (channels < kLanes) return runStrip<kKR, 0>(s, FirstLanes{static_cast<size_t>(channels)});
  stride == 1 ? runStrip<kKR, 1>(s, AllLanes()) : runStrip<kKR, 0>(s, AllLanes());
}

void convolveStrip(int64_t kr, const DepthwiseStrip& s) { kr == 4 ? runWith<4>(s) : runWith<2>(s); }

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

Int8Depthwise::Int8Depthwise(const IntegerWeights& weights, const Window& window, Int8Config config)
    : config_(weights.fitsInt8() ? config : Int8Config()),
      tapsPerWord_(window.x.dilation == 1 ? config_.kr() : 1),
      words_(ceilDiv(window.x.taps, tapsPerWord_)),
      packed_(4 * roundUp(weights.outputs(), config_.lanes) * window.y.taps * words_) {
  const int64_t lanes = config_.lanes;
  const int64_t element = config_.elementBytes();
  for (int64_t channel = 0; channel < weights.outputs(); ++channel) {
    for (int64_t tap = 0; const int16_t weight : weights.of(channel)) {
      const int64_t kx = tap % window.x.taps;
      const int64_t word = kx / tapsPerWord_;
      const int64_t last = std::min((word + 1) * tapsPerWord_, window.x.taps) - 1;
      const int64_t term =
          (channel / lanes * window.y.taps + tap++ / window.x.taps) * words_ + word;
      std::memcpy(packed_.data() + 4 * (term * lanes + channel % lanes) + (last - kx) * element,
                  &weight, element);
    }
  }
}

// The lines of a strip fit L1, and the band of the image that all channels pass over fits L2.
void Int8Depthwise::run(const Int8Convolution& c, const Threads& threads) const {
  constexpr int64_t kLineRoom = 24 << 10;
  const auto [y, x] = c.window;
  const int64_t lanes = config_.lanes;
  const int64_t vectors = ceilDiv(c.in.channels, lanes);
  const int64_t strips =
      ceilDiv(x.outputs, std::max<int64_t>(kLineRoom / (4 * lanes * y.taps * x.stride), 32));
  const int64_t columns = roundUp(ceilDiv(x.outputs, strips), strips > 1 ? 8 : 1);
  const int64_t rowBytes = columns * c.in.channels * (x.stride * y.stride + bytesOf(c.out.to.type));
  const int64_t bands =
      ceilDiv(y.outputs, std::max(cpuProfile().l2Bytes / 4 / rowBytes, 4 * y.reach()));
  const int64_t across = ceilDiv(x.outputs, columns);
  const int64_t terms = y.taps * words_;
  threads.split(c.in.count * bands * across * vectors, y.outputs / bands * columns * (terms + 6),
                [&](int64_t begin, int64_t end) {
                  for (int64_t task = begin; task < end; ++task) {
                    const int64_t vector = task % vectors;
                    const int64_t left = task / vectors % across * columns;
                    const int64_t band = task / vectors / across;
                    const int64_t top = firstOfPart(y.outputs, bands, band % bands);
                    const DepthwiseStrip strip{
                        &c,
                        reinterpret_cast<const int32_t*>(packed_.data()) + vector * terms * lanes,
                        tapsPerWord_,
                        words_,
                        band / bands,
                        vector * lanes,
                        top,
                        firstOfPart(y.outputs, bands, band % bands + 1) - top,
                        left,
                        std::min(columns, x.outputs - left)};
                    GRAFT_SIMD_DISPATCH(convolveStrip)(config_.kr(), strip);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
