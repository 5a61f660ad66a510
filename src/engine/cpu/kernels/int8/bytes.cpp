#include "engine/cpu/kernels/int8/bytes.h"

#include "engine/cpu/kernels/loop_nest.h"
#include "engine/cpu/kernels/memory.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/bytes.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

// change(tag, vector) gives each vector of the result.
template <class Change>
HWY_INLINE void mapRows(ByteRows from, ByteRows to, int64_t rows, int64_t length,
                        const Change& change) {
  if (from.stride == length && to.stride == length) length *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* in = from.data + row * from.stride;
    uint8_t* out = to.data + row * to.stride;
    forBytes(length, [&](auto d, int64_t i, auto lanes)
                         HWY_ATTR { lanes.store(change(d, lanes.load(d, in + i)), d, out + i); });
  }
}

void copyRows(ByteRows from, ByteRows to, int64_t rows, int64_t length) {
  mapRows(from, to, rows, length, [](auto /*d*/, auto x) HWY_ATTR { return x; });
}

void lookUpRows(const uint8_t* table, ByteRows from, ByteRows to, int64_t rows, int64_t length) {
#if HWY_TARGET == HWY_AVX3 && defined(__GNUC__)
  if (simd::hasBytePermutes()) {
    const std::array parts = {hn::LoadU(kBytes, table), hn::LoadU(kBytes, table + 64),
                              hn::LoadU(kBytes, table + 128), hn::LoadU(kBytes, table + 192)};
    return mapRows(from, to, rows, length, [&](auto d, auto x) HWY_ATTR {
      const auto index = hn::ResizeBitCast(kBytes, x);
      auto low = index;
      auto high = index;
      asm("vpermi2b %2, %1, %0" : "+v"(low.raw) : "v"(parts[0].raw), "v"(parts[1].raw));
      asm("vpermi2b %2, %1, %0" : "+v"(high.raw) : "v"(parts[2].raw), "v"(parts[3].raw));
      return hn::ResizeBitCast(d, hn::IfThenElse(hn::Lt(index, hn::Set(kBytes, 128)), low, high));
    });
  }
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Sixteen entries at a time. An index with its top bit set gives 0.
  mapRows(from, to, rows, length, [&](auto d, auto x) HWY_ATTR {
    auto found = hn::Zero(d);
    HWY_UNROLL(16)
    for (int64_t part = 0; part < 16; ++part) {
      const auto index = hn::SaturatedAdd(x, hn::Set(d, 0x70));
      found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, table + 16 * part), index));
      x = hn::Sub(x, hn::Set(d, 16));
    }
    return found;
  });
#elif HWY_ARCH_ARM_A64
  // 64 entries at a time. An index beyond them keeps what was found.
  const std::array parts = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                            vld1q_u8_x4(table + 192)};
  mapRows(from, to, rows, length, [&](auto /*d*/, auto x) {
    uint8x16_t found = vqtbl4q_u8(parts[0], x.raw);
    found = vqtbx4q_u8(found, parts[1], veorq_u8(x.raw, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, parts[2], veorq_u8(x.raw, vdupq_n_u8(128)));
    return decltype(x)(vqtbx4q_u8(found, parts[3], veorq_u8(x.raw, vdupq_n_u8(192))));
  });
#else
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* in = from.from(row, 0).data;
    std::transform(in, in + length, to.from(row, 0).data, [&](uint8_t x) { return table[x]; });
  }
#endif
}

// First down the window, for a whole line; then across.
void maxPoolRow(const Window& window, const Images& out, const Images& in, int64_t row) {
  const int64_t image = row / out.height;
  const int64_t y = row % out.height;
  const auto [firstTap, lastTap] = window.y.tapsWithin(y, 0, in.height);
  const WindowAxis x = window.x;
  const int64_t channels = in.channels;
  const int64_t reach = std::max(x.before + in.width, (x.outputs - 1) * x.stride + x.reach());
  auto* line = scratch<uint8_t>(Slot::kLine, reach * channels + 4 * kLanes);
  std::fill_n(line, reach * channels, 0);
  const uint8_t flip = in.type == kInt8 ? 0x80 : 0;
  const int64_t pixels = in.pixelStride == channels ? 1 : in.width;
  for (int64_t tap = firstTap; tap < lastTap; ++tap) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const uint8_t* from = in.at<uint8_t>(image, window.y.input(y, tap), pixel);
      uint8_t* to = line + (x.before + pixel) * channels;
      forBytes(pixels == 1 ? in.width * channels : channels,
               [&](auto d, int64_t i, auto lanes) HWY_ATTR {
                 lanes.store(hn::Max(hn::LoadU(d, to + i),
                                     hn::Xor(lanes.load(d, from + i), hn::Set(d, flip))),
                             d, to + i);
               });
    }
  }
  uint8_t* to = out.at<uint8_t>(image, y, 0);
  for (int64_t i = 0, step = out.pixelStride; i < x.outputs;
       ++i, to += step, line += x.stride * channels) {
    forBytes(channels, [&](auto d, int64_t c, auto lanes) HWY_ATTR {
      auto best = hn::LoadU(d, line + c);
      for (int64_t tap = 1; tap < x.taps; ++tap) {
        best = hn::Max(best, hn::LoadU(d, line + c + tap * x.dilation * channels));
      }
      lanes.store(hn::Xor(best, hn::Set(d, flip)), d, to + c);
    });
  }
}

void resizeRow(const Resizing& r, const Images& out, const Images& in, int64_t row) {
  const int64_t image = row / out.height;
  const uint8_t* line = in.at<uint8_t>(image, r.ys[row % out.height].first, 0);
  uint8_t* to = out.at<uint8_t>(image, row % out.height, 0);
  const auto [channels, inStep, outStep] = std::array{in.channels, in.pixelStride, out.pixelStride};
  for (const Sample& x : r.xs) {
    const uint8_t* from = line + x.first * inStep;
    forBytes(channels, [&](auto d, int64_t i, auto lanes)
                           HWY_ATTR { lanes.store(lanes.load(d, from + i), d, to + i); });
    to += outStep;
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void lookUp(std::span<const uint8_t> table, ByteRows from, ByteRows to, int64_t rows,
            int64_t length) {
  GRAFT_SIMD_DISPATCH(lookUpRows)(table.data(), from, to, rows, length);
}

void copyBytes(std::span<const uint8_t> table, std::span<const Tensor> tensors,
               const Threads& threads) {
  const LoopNest nest(tensors);
  nest.forBlocks(1 << 14, 1 << 14, threads, [&](const LoopNest::Block& block, const auto&) {
    const ByteRows to{static_cast<uint8_t*>(block.at[0]), nest.strides[0][-2]};
    const ByteRows from{static_cast<uint8_t*>(block.at[1]), nest.strides[1][-2]};
    const int64_t toStep = nest.strides[0][-1];
    const int64_t fromStep = nest.strides[1][-1];
    if (toStep == 1 && fromStep == 1) {
      if (!table.empty()) return lookUp(table, from, to, block.rows, block.length);
      return GRAFT_SIMD_DISPATCH(copyRows)(from, to, block.rows, block.length);
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      const uint8_t* in = from.from(row, 0).data;
      uint8_t* out = to.from(row, 0).data;
      for (int64_t i = 0, length = block.length; i < length; ++i) {
        out[i * toStep] = table.empty() ? in[i * fromStep] : table[in[i * fromStep]];
      }
    }
  });
}

void maxPoolBytes(const Window& window, const Images& out, const Images& in,
                  const Threads& threads) {
  threads.split(out.count * out.height, out.width * window.taps() * ceilDiv(out.channels, 32),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    GRAFT_SIMD_DISPATCH(maxPoolRow)(window, out, in, row);
                  }
                });
}

void resizeBytes(const Resizing& r, const Images& out, const Images& in, const Threads& threads) {
  threads.split(out.count * out.height, out.width * ceilDiv(out.channels, 16),
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    GRAFT_SIMD_DISPATCH(resizeRow)(r, out, in, row);
                  }
                });
}

}  // namespace graft::engine::cpu
#endif
