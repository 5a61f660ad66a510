#include "ops/deform/convolve.h"

#include "ops/common/contract.h"
#include "ops/common/layout.h"
#include "ops/common/rows.h"
#include "ops/deform/strassen.h"
#include "ops/gemm/gemm.h"
#include "support/simd.h"

namespace graft::ops::deform {
namespace {

using enum Filters::Order;

constexpr int64_t kTile = 16 * kMR;
// The K that is sampled for one GEMM.
constexpr int64_t kDepth = 256;

// Some output pixels of one image.
class Tile {
 public:
  Tile(const op::Call& call, const Convolution& job, int64_t image, int64_t first, int64_t count)
      : call_(call),
        job_(job),
        image_(image),
        first_(first),
        count_(count),
        channels_(job.x.dim(1)),
        taps_(job.filters.shape()[2] * job.filters.shape()[3]),
        points_(job.y.dim(2) * job.y.dim(3)),
        groups_(job.filters.order() == kDepthwise ? 1 : job.geometry.groups),
        outputs_(job.y.dim(1) / groups_),
        chunk_(std::clamp<int64_t>(kDepth * groups_ / channels_, 1, taps_)),
        sampleStride_(job.filters.order() == kSlices ? taps_ * kSlice
                                                     : roundUp(chunk_ * channels_, 16) + 16),
        sumStride_(groups_ * roundUp(outputs_, kLineFloats) + 16),
        samples_(call.scratch<float>(roundUp(count, 2) * sampleStride_)),
        sums_(call.scratch<float>(roundUp(count, 2) * sumStride_)) {
    const Geometry& geometry = job.geometry;
    const int64_t width = job.y.dim(3);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = (first + i) / width;
      const int64_t column = (first + i) % width;
      tops_[i] = static_cast<float>(row * geometry.stride[0] - geometry.padBefore[0]);
      lefts_[i] = static_cast<float>(column * geometry.stride[1] - geometry.padBefore[1]);
    }
  }

  void compute(const float* pixels, int64_t pitch) {
    std::fill_n(sums_.get(), sumStride_, 0.0F);
    for (int64_t group = 0; group < groups_ && job_.bias != nullptr; ++group) {
      std::copy_n(job_.bias + group * outputs_, outputs_, sumsOf(group));
    }
    for (int64_t row = 1; row < roundUp(count_, 2); ++row) {
      std::copy_n(sums_.get(), sumStride_, sums_.get() + row * sumStride_);
    }
    job_.filters.order() == kSlices ? addSlices(pixels) : addTaps(pixels, pitch);
    for (int64_t group = 0; group < groups_; ++group) {
      float* out = job_.y.data() + (image_ * groups_ + group) * outputs_ * points_ + first_;
      deinterleave(sumsOf(group), sumStride_, count_, {out, outputs_, points_});
    }
    // Strassen's product lets a NaN, an infinity or a huge number spoil the pixel that it is paired
    // with.
    const auto isTame = [&](int64_t row) {
      const float* sums = sums_.get() + row * sumStride_;
      return std::abs(sums[0]) + std::abs(sums[outputs_ - 1]) < 0x1p20F;
    };
    for (int64_t row = 0; row < count_ && count_ > 1 && job_.filters.order() == kSlices; ++row) {
      if (isTame(row) && isTame(row ^ 1)) continue;
      Tile(call_, job_, image_, first_ + row, 1).compute(pixels, pitch);
    }
  }

 private:
  float* sumsOf(int64_t group) const {
    return sums_.get() + group * roundUp(outputs_, kLineFloats);
  }

  // The four pixels of one tap of the kernel, for each output pixel.
  struct Table {
    std::array<int32_t, 4 * kTile> pixels;
    std::array<float, 4 * kTile> weights;

    Taps taps() { return {pixels.data(), weights.data(), kTile}; }
  };

  void fill(int64_t group, int64_t tap, Table& table) const {
    static constexpr auto kOnes = [] {
      std::array<float, kTile> ones{};
      ones.fill(1);
      return ones;
    }();
    const Geometry& geometry = job_.geometry;
    const int64_t kernelWidth = job_.filters.shape()[3];
    const int64_t down = tap / kernelWidth * geometry.dilation[0];
    const int64_t across = tap % kernelWidth * geometry.dilation[1];
    const auto height = static_cast<int32_t>(job_.x.dim(2));
    const auto width = static_cast<int32_t>(job_.x.dim(3));
    const int64_t plane = (image_ * geometry.offsetGroups + group) * taps_ + tap;
    const float* dy = job_.offsets + 2 * plane * points_ + first_;
    const float* dx = dy + points_;
    const float* mask = job_.mask == nullptr ? kOnes.data() : job_.mask + plane * points_ + first_;
    simd::forEach(
        count_, [=, taps = table.taps(), tops = tops_.data(), lefts = lefts_.data()](int64_t i) {
          taps.setBilinear(i, zeroBorder(tops[i] + static_cast<float>(down) + dy[i], height),
                           zeroBorder(lefts[i] + static_cast<float>(across) + dx[i], width), width,
                           mask[i]);
        });
  }

  // `pixels` is [C/kSlice,H·W,kSlice].
  void addSlices(const float* pixels) const {
    const int64_t samples = count_ * taps_;
    const auto indices = call_.scratch<int32_t>(4 * samples);
    const auto factors = call_.scratch<float>(4 * samples);
    const Taps taps{indices.get(), factors.get(), samples};
    StrassenSum paired(call_, count_, kPairedDepth, outputs_);
    const int64_t size = job_.x.dim(2) * job_.x.dim(3);
    const int64_t groupSize = channels_ / job_.geometry.offsetGroups;
    for (int64_t channel = 0; channel < channels_; channel += kSlice) {
      for (int64_t tap = 0; tap < taps_ && channel % groupSize == 0; ++tap) {
        Table table;
        fill(channel / groupSize, tap, table);
        for (int64_t corner = 0; corner < 4; ++corner) {
          for (int64_t i = 0, at = corner * kTile; i < count_; ++i, ++at) {
            taps.from(corner).set(i * taps_ + tap, table.pixels[at], table.weights[at]);
          }
        }
      }
      sumRows({pixels + channel * size, kSlice, kSlice}, taps, samples, 1, samples_.get(), kSlice);
      const float* weights = job_.filters.part(channel / kSlice);
      paired.add(samples_.get(), sampleStride_,
                 job_.filters.matrixAt(weights, kPairedDepth, outputs_));
      const Rows sums{sums_.get(), sumStride_};
      const float* ninth = weights + strassenSize(kPairedDepth, outputs_);
      const PackedB b = job_.filters.matrixAt(ninth, kSlice, outputs_);
      gemm({.m = count_, .kc = kSlice, .b = b, .residual = sums, .c = sums, .nextB = b.end()},
           Operand::of(samples_.get() + kPairedDepth, sampleStride_));
    }
    paired.addTo(sums_.get(), sumStride_, job_.filters.scales());
  }

  // `pixels` is [H·W,pitch].
  void addTaps(const float* pixels, int64_t pitch) const {
    // One group takes its padding along, which fills vectors. The next slot overwrites that.
    const int64_t groups = job_.geometry.offsetGroups;
    const int64_t channels = groups == 1 ? pitch : channels_ / groups;
    for (int64_t tap = 0; tap < taps_; tap += chunk_) {
      const int64_t count = std::min(chunk_, taps_ - tap);
      for (int64_t slot = 0; slot < count; ++slot) {
        for (int64_t group = 0; group < groups; ++group) {
          Table table;
          fill(group, tap + slot, table);
          sumRows({pixels + group * channels, pitch, channels}, table.taps(), count_, 1,
                  samples_.get() + slot * channels_ + group * channels, sampleStride_);
        }
      }
      job_.filters.order() == kDepthwise ? scale(tap, count) : multiply(tap, count);
    }
  }

  void multiply(int64_t tap, int64_t count) const {
    const int64_t inputs = channels_ / groups_;
    const int64_t segments = groups_ == 1 ? 1 : count;
    const auto rows = call_.scratch<const void*>(segments * count_);
    for (int64_t i = 0; i < segments * count_; ++i) {
      rows.get()[i] = samples_.get() + i % count_ * sampleStride_ + i / count_ * channels_;
    }
    for (int64_t group = 0; group < groups_; ++group) {
      const Rows sums{sumsOf(group), sumStride_};
      gemm({.a = rows.get(),
            .m = count_,
            .kc = inputs * count / segments,
            .segments = segments,
            .aOffset = group * inputs,
            .b = job_.filters.matrixAt(job_.filters.part(group), taps_ * inputs, outputs_),
            .bOffset = tap * inputs,
            .residual = sums,
            .c = sums});
    }
  }

  void scale(int64_t tap, int64_t count) const {
    for (int64_t row = 0; row < count_; ++row) {
      float* sums = sums_.get() + row * sumStride_;
      for (int64_t slot = 0; slot < count; ++slot) {
        const float* samples = samples_.get() + row * sampleStride_ + slot * channels_;
        const float* weights = job_.filters.part(0) + (tap + slot) * channels_;
        simd::forEach(channels_, [=](int64_t c) { sums[c] += samples[c] * weights[c]; });
      }
    }
  }

  const op::Call& call_;
  const Convolution& job_;
  int64_t image_;
  int64_t first_;
  int64_t count_;
  int64_t channels_;
  int64_t taps_;
  int64_t points_;
  int64_t groups_;
  int64_t outputs_;  // of a group
  int64_t chunk_;    // taps that are sampled for one product
  int64_t sampleStride_;
  int64_t sumStride_;
  op::Scratch<float> samples_;
  op::Scratch<float> sums_;
  std::array<float, kTile> tops_;
  std::array<float, kTile> lefts_;
};

}  // namespace

void convolve(const op::Call& call, const Convolution& job) {
  const int64_t pixels = checkedPixels("X", job.x.shape());
  const int64_t channels = job.x.dim(1);
  const int64_t pitch = roundUp(channels, 4);
  const int64_t points = job.y.dim(2) * job.y.dim(3);
  // Half a tile keeps Strassen's products in L2, but large weights are read less
  // often with whole ones.
  const bool halves = job.filters.order() == kSlices && channels * job.y.dim(1) <= 1 << 16;
  const int64_t maximum = halves ? kTile / 2 : kTile;
  const int64_t rows = roundUp(ceilDiv(points, ceilDiv(points, maximum)), 2 * kMR);
  const int64_t tiles = ceilDiv(points, rows);
  // Small images go several at a time, so that there is work for all threads.
  const int64_t images = std::min(job.x.dim(0), ceilDiv(32, tiles));
  const auto packed = call.scratch<float>(images * pixels * pitch);
  const int64_t width = job.filters.order() == kSlices ? kSlice : pitch;
  const int64_t grain = roundUp(grainFor(width), 64);
  const int64_t ranges = ceilDiv(pixels, grain);
  for (int64_t start = 0; start < job.x.dim(0); start += images) {
    const int64_t count = std::min(images, job.x.dim(0) - start);
    call.parallelFor(count * ranges, [&](int64_t task) {
      const int64_t image = task / ranges;
      const int64_t first = task % ranges * grain;
      for (int64_t channel = 0; channel < channels; channel += width) {
        const float* from = job.x.data() + ((start + image) * channels + channel) * pixels + first;
        interleave({from, std::min(width, channels), pixels}, std::min(grain, pixels - first),
                   packed.get() + (image * pitch + channel) * pixels + first * width, width, width);
      }
    });
    call.parallelFor(count * tiles, [&](int64_t task) {
      const int64_t first = task % tiles * rows;
      Tile(call, job, start + task / tiles, first, std::min(rows, points - first))
          .compute(packed.get() + task / tiles * pixels * pitch, pitch);
    });
  }
}

}  // namespace graft::ops::deform
