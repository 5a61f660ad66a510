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

/// The vectors of sums in a strip. With NEON, their inputs are one vector of bytes.
constexpr int64_t kStripVectors = Int8Config::isArm() ? 4 : 1;

/// A part of one image's output, for a few channels.
struct DepthwiseStrip {
  const Int8Convolution* c;
  const int32_t* weights;
  const int32_t* compensation;
  int64_t tapsPerWord, words;
  int64_t image, channel, top, rows, left, columns;
};

}  // namespace graft::engine::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using Dot = Int8Config::Dot;

constexpr int64_t kWidth = kStripVectors * kLanes;
// The pixels of a tile.
template <Dot kDot>
constexpr int64_t kTile = (kDot == Dot::kSdot ? 16 : 8) / kStripVectors;

// Of the `count` pixels of a line from `left` on, those that are no padding.
HWY_INLINE std::pair<int64_t, int64_t> pixelsWithin(const Images& in, int64_t y, int64_t left,
                                                    int64_t count) {
  const int64_t begin = y < 0 || y >= in.height ? count : std::clamp<int64_t>(-left, 0, count);
  return {begin, std::clamp(in.width - left, begin, count)};
}

// Word i of a line holds pixel i in its lowest element, and the pixels before it above that.
#if HWY_ARCH_ARM_A64
template <Dot kDot, class Lanes>
HWY_INLINE void packLine(const DepthwiseStrip& s, int64_t y, int64_t count, Lanes lanes,
                         int32_t* line) {
  using Bytes = hn::Vec<decltype(kBytes)>;
  const hn::Repartition<uint16_t, decltype(kBytes)> halves;
  const Images& in = s.c->in;
  const int64_t left = s.c->window.x.input(s.left);
  const auto [begin, end] = pixelsWithin(in, y, left, count);
  const uint8_t offset = kDot == Dot::kWords ? 0 : 0x80;
  const Bytes pad = hn::Xor(lanes.load(kBytes, s.c->padding + s.channel), hn::Set(kBytes, offset));
  const Bytes flip = hn::Set(kBytes, (in.type == kInt8 ? 0x80 : 0) ^ offset);
  // The lower halves of the last two words become upper halves.
  Bytes above = hn::Zero(kBytes);
  std::array last = {hn::Zero(halves), hn::Zero(halves)};
  std::array older = last;
  const auto push = [&](Bytes pixel) {
    const std::array lower = {hn::BitCast(halves, hn::InterleaveLower(kBytes, pixel, above)),
                              hn::BitCast(halves, hn::InterleaveUpper(kBytes, pixel, above))};
    const auto upper = kDot == Dot::kWords ? last : older;
    HWY_UNROLL(2)
    for (size_t i = 0; i < 2; ++i, line += 2 * kLanes) {
      hn::Store(hn::BitCast(kInts, hn::InterleaveLower(halves, lower[i], upper[i])), kInts, line);
      hn::Store(hn::BitCast(kInts, hn::InterleaveUpper(halves, lower[i], upper[i])), kInts,
                line + kLanes);
    }
    if (kDot != Dot::kWords) above = pixel;
    older = last;
    last = lower;
  };
  for (int64_t i = 0; i < begin; ++i) push(pad);
  const uint8_t* from =
      begin < end ? in.at<uint8_t>(s.image, y, left + begin) + s.channel : nullptr;
  HWY_UNROLL(4)
  for (int64_t i = 0, step = in.pixelStride, pixels = end - begin; i < pixels; ++i) {
    push(hn::Xor(lanes.load(kBytes, from + i * step), flip));
  }
  for (int64_t i = end; i < count; ++i) push(pad);
}
#else
template <Dot kDot, class Lanes>
HWY_INLINE void packLine(const DepthwiseStrip& s, int64_t y, int64_t count, Lanes lanes,
                         int32_t* line) {
  constexpr int kKR = kDot == Dot::kWords ? 2 : 4;
  const Images& in = s.c->in;
  const int64_t left = s.c->window.x.input(s.left);
  const auto [begin, end] = pixelsWithin(in, y, left, count);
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
#endif

// One row of sums, in whole tiles. Each term has a word of weights, and a source for the first
// output.
template <Dot kDot>
HWY_INLINE void sumRow(const DepthwiseStrip& s, const std::array<Ints, kStripVectors>& initial,
                       std::span<const int32_t* const> sources, int64_t stride, int32_t* to) {
  constexpr int64_t kSums = kTile<kDot> * kStripVectors;
  for (int64_t column = 0; column < s.columns; column += kTile<kDot>) {
    std::array<Accumulator<kDot>, kSums> tile;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSums; ++i) {
      tile[i] = Accumulator<kDot>::from(initial[i % kStripVectors]);
    }
    for (int64_t term = 0; term < std::ssize(sources); ++term) {
      std::array<Ints, kStripVectors> weights;
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kStripVectors; ++v) {
        weights[v] = hn::Load(kInts, s.weights + term * kWidth + v * kLanes);
      }
      const int32_t* from = sources[term] + column * stride * kWidth;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kTile<kDot>; ++i) {
        std::array<Ints, kStripVectors> words;
        HWY_UNROLL(4)
        for (int64_t v = 0; v < kStripVectors; ++v) {
          words[v] = hn::Load(kInts, from + i * stride * kWidth + v * kLanes);
        }
        HWY_UNROLL(4)
        for (int64_t v = 0; v < kStripVectors; ++v) {
          tile[i * kStripVectors + v].add(words[v], weights[v]);
        }
      }
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSums; ++i) {
      hn::Store(tile[i].total(), kInts, to + column * kWidth + i * kLanes);
    }
  }
}

// The packed lines under the window are a ring.
template <Dot kDot, int64_t kStride, class Lanes>
HWY_INLINE void runStrip(const DepthwiseStrip& s, Lanes lanes) {
  const Int8Convolution& c = *s.c;
  const auto [y, x] = c.window;
  const int64_t stride = kStride > 0 ? kStride : x.stride;
  const int64_t inputs = (s.columns - 1) * stride + x.reach();
  const int64_t pitch = (inputs | 1) * kWidth;
  const int64_t ring = std::min(y.reach(), c.in.height);  // and one line of padding
  auto* lines = scratch<int32_t>(Slot::kInputs, (ring + 1) * pitch + kTile<kDot> * stride * kWidth);
  int32_t* padding = lines + ring * pitch;
  const int64_t terms = y.taps * s.words;
  auto* sources = scratch<const int32_t*>(Slot::kPointers, terms);
  // Whole rows follow each other in the output, so several share a call of the output stage.
  const int64_t batch = s.columns == x.outputs ? ceilDiv(48, s.columns) : 1;
  auto* sums = scratch<int32_t>(Slot::kSums, (batch * s.columns + kTile<kDot>)*kWidth);
  if (y.input(s.top) < 0 || y.input(s.top + s.rows - 1) + y.reach() > c.in.height) {
    packLine<kDot>(s, -1, inputs, lanes, padding);
  }
  std::array<Ints, kStripVectors> initial;
  for (int64_t v = 0; v < kStripVectors; ++v) {
    initial[v] = hn::Add(hn::LoadU(kInts, c.initial + s.channel + v * kLanes),
                         hn::LoadU(kInts, s.compensation + v * kLanes));
  }
  const auto lineOf = [&](int64_t row) {
    return lines + static_cast<uint32_t>(row) % static_cast<uint32_t>(ring) * pitch;
  };
  for (int64_t row = 0, packed = 0, held = 0; row < s.rows; ++row) {
    const auto [low, high] = y.inputsOf(s.top + row, s.top + row + 1, c.in.height);
    for (packed = std::max(packed, low); packed < high; ++packed) {
      packLine<kDot>(s, packed, inputs, lanes, lineOf(packed));
    }
    for (int64_t tap = 0; tap < y.taps; ++tap) {
      const int64_t input = y.input(s.top + row, tap);
      const int32_t* line = input < 0 || input >= c.in.height ? padding : lineOf(input);
      for (int64_t word = 0; word < s.words; ++word) {
        sources[tap * s.words + word] =
            line + (std::min((word + 1) * s.tapsPerWord, x.taps) - 1) * x.dilation * kWidth;
      }
    }
    sumRow<kDot>(s, initial, {sources, sources + terms}, stride, sums + held * s.columns * kWidth);
    if (++held < batch && row + 1 < s.rows) continue;
    const int64_t first = (s.image * y.outputs + s.top + row + 1 - held) * x.outputs + s.left;
    requantise(c.stage, {sums, kWidth, kInt32}, c.out.from(first, s.channel),
               std::exchange(held, 0) * s.columns, s.channel,
               std::min(kWidth, c.in.channels - s.channel));
  }
}

template <Dot kDot>
HWY_NOINLINE void runWith(const DepthwiseStrip& s) {
  const int64_t stride = s.c->window.x.stride;
  const int64_t channels = s.c->in.channels - s.channel;
  if (channels < kWidth) return runStrip<kDot, 0>(s, FirstLanes{static_cast<size_t>(channels)});
  stride == 1 ? runStrip<kDot, 1>(s, AllLanes()) : runStrip<kDot, 0>(s, AllLanes());
}

void convolveStrip(Dot kind, const DepthwiseStrip& s) {
  if (kind == Dot::kWords) return runWith<Dot::kWords>(s);
#if HWY_ARCH_ARM_A64
  kind == Dot::kNeon ? runWith<Dot::kNeon>(s) : runWith<Dot::kSdot>(s);
#else
  runWith<Dot::kVnni>(s);
#endif
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

Int8Depthwise::Int8Depthwise(const IntegerWeights& weights, const Window& window, Int8Config config)
    : config_(weights.fitsInt8() ? config : Int8Config()),
      tapsPerWord_(window.x.dilation == 1 ? config_.kr() : 1),
      words_(ceilDiv(window.x.taps, tapsPerWord_)),
      compensation_(roundUp(weights.outputs(), kStripVectors * config_.lanes)) {
  // Channels share no operands, so a product of matrices has no use.
  if (config_.dot == Int8Config::Dot::kI8mm) config_.dot = Int8Config::Dot::kSdot;
  packed_ = AlignedBytes(4 * std::ssize(compensation_) * window.y.taps * words_);
  const int64_t lanes = kStripVectors * config_.lanes;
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
      compensation_[channel] += config_.inputOffset() * weight;
    }
  }
}

// The lines of a strip fit L1, and the band of the image that all channels pass over fits L2.
void Int8Depthwise::run(const Int8Convolution& c, const Threads& threads) const {
  constexpr int64_t kLineRoom = 24 << 10;
  const auto [y, x] = c.window;
  const int64_t lanes = kStripVectors * config_.lanes;
  const int64_t vectors = ceilDiv(c.in.channels, lanes);
  const int64_t strips =
      ceilDiv(x.outputs, std::max<int64_t>(kLineRoom / (4 * lanes * y.taps * x.stride), 32));
  const int64_t columns = roundUp(ceilDiv(x.outputs, strips), strips > 1 ? 8 : 1);
  const int64_t rowBytes = columns * c.in.channels * (x.stride * y.stride + bytesOf(c.out.to.type));
  const int64_t bands =
      ceilDiv(y.outputs, std::max(cpuProfile().l2Bytes / 4 / rowBytes, 4 * y.reach()));
  const int64_t across = ceilDiv(x.outputs, columns);
  const int64_t terms = y.taps * words_;
  threads.split(c.in.count * bands * across * vectors,
                y.outputs / bands * columns * (terms + 6) * kStripVectors,
                [&](int64_t begin, int64_t end) {
                  for (int64_t task = begin; task < end; ++task) {
                    const int64_t vector = task % vectors;
                    const int64_t left = task / vectors % across * columns;
                    const int64_t band = task / vectors / across;
                    const int64_t top = firstOfPart(y.outputs, bands, band % bands);
                    const DepthwiseStrip strip{
                        &c,
                        reinterpret_cast<const int32_t*>(packed_.data()) + vector * terms * lanes,
                        &compensation_[vector * lanes],
                        tapsPerWord_,
                        words_,
                        band / bands,
                        vector * lanes,
                        top,
                        firstOfPart(y.outputs, bands, band % bands + 1) - top,
                        left,
                        std::min(columns, x.outputs - left)};
                    GRAFT_SIMD_DISPATCH(convolveStrip)(config_.dot, strip);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
