// The AMX convolution. A tile load needs rows at a constant stride, so a task first rounds its
// inputs into a padded buffer, the band, which has a plane for each phase of the strides. Each tap
// then reads consecutive positions of the band. The positions between two output rows are computed
// too, and dropped.
#include <numeric>

#include "engine/cpu/kernels/amx_gemm.h"
#include "engine/cpu/kernels/convolution.h"

namespace graft::engine::cpu {
namespace {

// One axis of the band. Position i of plane p holds the input of output i at tap p.
struct BandAxis : WindowAxis {
  explicit BandAxis(const WindowAxis& along)
      : WindowAxis(along), planes(std::min(taps, stride / std::gcd(stride, dilation))) {
    // Widely dilated taps would share few inputs, so each gets a plane.
    if (offsetOf(taps - 1) > std::min(outputs / 2, 2 * taps)) planes = taps;
    extra = offsetOf(taps - 1);
    positions = outputs + extra;
  }

  int64_t offsetOf(int64_t tap) const { return (tap - tap % planes) * dilation / stride; }

  int64_t planes;
  int64_t extra = 0;
  int64_t positions = 0;
};

class AmxConvolution {
 public:
  AmxConvolution(const Convolution& c, const PackedWeights& strips, int64_t outputs, bool emulated,
                 const Threads& threads)
      : c_(c),
        strips_(strips),
        outputs_(outputs),
        emulated_(emulated),
        y_(c.window.y),
        x_(c.window.x),
        length_(strips.shape.k / c.window.taps()),
        // A stride of many cache lines would map the rows to few cache sets.
        pitch_(length_ + (length_ % (4 * kAmxK) == 0 ? kAmxK : 0)),
        halo_(y_.extra * x_.positions + x_.extra),
        positions_(positionOf(c.pixels() - 1) + 1),
        groups_(ceilDiv(positions_, kAmxMR)),
        nc_(2 * std::clamp<int64_t>(cpuProfile().l2Bytes / 16 / strips.each, 1, 4)) {
    const int64_t each = y_.planes * x_.planes * pitch_;
    // Weights that do not fit in L2 need a large MC to amortise their reading.
    const int64_t room = cpuProfile().l2Bytes / 2 / (weightsStay() ? 32 : 4);
    const int64_t maximum = std::max({std::min<int64_t>(room / each, 512), 2 * halo_, 2 * kAmxMR});
    const int64_t pairs = ceilDiv(strips.count, 2);
    const int64_t wanted = threads.tasksFor(groups_ * pairs, 2 * strips.shape.k + 256);
    blocks_ = ceilDiv(positions_, maximum);
    if (blocks_ < wanted && weightsStay()) {
      blocks_ = std::max(blocks_, std::min(wanted, positions_ / std::max(halo_, kAmxMR)));
    }
    // Each share rounds the band again.
    shares_ = std::min(ceilDiv(std::min(wanted, threads.count()), blocks_), pairs);
  }

  int64_t tasks() const { return blocks_ * shares_; }

  // A task has a block of positions (M), and a share of the strips (N).
  void run(int64_t task) const {
    const auto [first, last] = positionsOf(task % blocks_);
    const int64_t begin = firstStripOf(task / blocks_);
    const int64_t end = firstStripOf(task / blocks_ + 1);
    const int64_t plane = (last - first + halo_) * pitch_;
    const int64_t elements = y_.planes * x_.planes * plane + kAmxMR * pitch_;
    const Matrix<BFloat16> band{scratch<BFloat16>(Slot::kInputs, elements), pitch_};
    fill(band, plane, first, last + halo_);
    const int64_t groups = ceilDiv(last - first, kAmxMR);
    Prefetcher prefetcher(groups * ceilDiv(end - begin, 2));
    prefetchNextBlock(prefetcher, task % blocks_);
    PrefetchCursor ahead;
    AmxGemmArgs args{.offsets = offsetsFor(plane), .kc = length_};
    args.ahead = &ahead;
    args.prefetcher = &prefetcher;
    float* sums = scratch<float>(Slot::kOutputs, kAmxMR * nc_ * kAmxRows);
    const AmxTiles tiles(emulated_);
    for (int64_t strip = begin; strip < end; strip += nc_) {
      args.strips = std::min(nc_, end - strip);
      args.b = strips_[strip];
      args.bias = c_.bias + strip * kAmxRows;
      args.c = {sums, args.strips * kAmxRows};
      ahead = cursorFrom(strip + nc_, end, groups);
      for (int64_t pixel = pixelsBefore(first), stop = pixelsBefore(last); pixel < stop;) {
        const int64_t position = positionOf(pixel);
        const int64_t next = std::min(pixelsBefore(position + kAmxMR), stop);
        args.a = band.from(position - first, 0);
        args.m = positionOf(next - 1) + 1 - position;
        tiles.gemm(args);
        deliver(args.c, std::exchange(pixel, next), next, strip * kAmxRows);
      }
    }
  }

 private:
  bool weightsStay() const { return strips_.memory.size() <= cpuProfile().l2Bytes / 4; }

  int64_t positionOf(int64_t pixel) const {
    if (halo_ == 0) return pixel;
    const int64_t row = pixel / x_.outputs;
    return pixel + row * x_.extra + row / y_.outputs * y_.extra * x_.positions;
  }

  int64_t pixelsBefore(int64_t position) const {
    if (halo_ == 0) return position;
    const int64_t row = position / x_.positions;
    const int64_t y = row % y_.positions;
    return (row / y_.positions * y_.outputs + std::min(y, y_.outputs)) * x_.outputs +
           (y < y_.outputs ? std::min(position % x_.positions, x_.outputs) : 0);
  }

  std::pair<int64_t, int64_t> positionsOf(int64_t block) const {
    return {firstOfPart(groups_, blocks_, block) * kAmxMR,
            std::min(firstOfPart(groups_, blocks_, block + 1) * kAmxMR, positions_)};
  }

  int64_t firstStripOf(int64_t share) const {
    return std::min(2 * firstOfPart(ceilDiv(strips_.count, 2), shares_, share), strips_.count);
  }

  std::span<const int64_t> offsetsFor(int64_t plane) const {
    const std::span offsets(scratch<int64_t>(Slot::kOffsets, c_.window.taps()), c_.window.taps());
    for (int64_t y = 0; y < y_.taps; ++y) {
      for (int64_t x = 0; x < x_.taps; ++x) {
        offsets[y * x_.taps + x] = (y % y_.planes * x_.planes + x % x_.planes) * plane +
                                   (y_.offsetOf(y) * x_.positions + x_.offsetOf(x)) * pitch_;
      }
    }
    return offsets;
  }

  void fill(Matrix<BFloat16> band, int64_t plane, int64_t first, int64_t last) const {
    for (int64_t position = first; position < last;) {
      const int64_t row = position / x_.positions;
      const int64_t begin = position % x_.positions;
      const int64_t end = std::min(begin + last - position, x_.positions);
      for (int64_t py = 0; py < y_.planes; ++py) {
        const int64_t y = y_.input(row % y_.positions, py);
        for (int64_t px = 0; px < x_.planes; ++px) {
          const Matrix<BFloat16> to = band.from(position - first, (py * x_.planes + px) * plane);
          const bool inside = y >= 0 && y < c_.in.height;
          const int64_t low = inside ? std::clamp(x_.outputReaching(px, 0), begin, end) : end;
          const int64_t high = std::clamp(x_.outputReaching(px, c_.in.width), low, end);
          std::fill_n(to.data, (low - begin) * pitch_, BFloat16(0));
          std::fill_n(to.from(high - begin, 0).data, (end - high) * pitch_, BFloat16(0));
          if (low == high) continue;
          toBf16({c_.in.addressOf(row / y_.positions, y, x_.input(low, px)), c_.in.type,
                  x_.stride * c_.in.pixelStride},
                 to.from(low - begin, 0), high - low, c_.in.channels, length_);
        }
      }
      position += end - begin;
    }
  }

  // `sums` has a row for each position, from that of the first pixel on.
  void deliver(Rows sums, int64_t first, int64_t last, int64_t column) const {
    const int64_t start = positionOf(first);
    for (int64_t pixel = first; pixel < last;) {
      const int64_t count =
          std::min(last - pixel, halo_ == 0 ? last : x_.outputs - pixel % x_.outputs);
      c_.out.store(c_.out.whole, sums.from(positionOf(pixel) - start, 0), pixel, count, column,
                   std::min(sums.stride, outputs_ - column));
      pixel += count;
    }
  }

  // Prefetches the next NC block of B during the tiles of this one.
  PrefetchCursor cursorFrom(int64_t strip, int64_t end, int64_t groups) const {
    if (strip >= end || (weightsStay() && blocks_ > 1)) return {};
    return {reinterpret_cast<uintptr_t>(strips_[strip].data),
            static_cast<uintptr_t>(ceilDiv(kAmxMR, groups)) * kLineBytes};
  }

  // Prefetches the next block's outputs. The hardware prefetcher handles the inputs.
  void prefetchNextBlock(Prefetcher& prefetcher, int64_t block) const {
    if (shares_ > 1 || block + 1 == blocks_ || !c_.isLarge(outputs_)) return;
    const auto [first, last] = positionsOf(block + 1);
    const int64_t next = pixelsBefore(first);
    const int64_t count = pixelsBefore(last) - next;
    if (outputs_ < c_.in.channels || count * outputs_ > cpuProfile().l2Floats() / 4) return;
    prefetcher.add(c_.out.rows.from(next, 0), count, outputs_);
    prefetcher.add(c_.out.residual.from(next, 0), count, outputs_);
  }

  const Convolution& c_;
  const PackedWeights& strips_;
  int64_t outputs_;
  bool emulated_;
  BandAxis y_;
  BandAxis x_;
  // The elements of a position, and the stride between positions.
  int64_t length_;
  int64_t pitch_;
  // The positions after an output's own that its taps read.
  int64_t halo_;
  // M: the positions up to the last output's, and their tiles of kAmxMR rows.
  int64_t positions_;
  int64_t groups_;
  // NC, in strips: what is computed between two passes of the epilogue.
  int64_t nc_;
  int64_t blocks_;
  int64_t shares_;
};

}  // namespace

void convolveAmx(const Convolution& c, const PackedWeights& strips, int64_t outputs, bool emulated,
                 const Threads& threads) {
  const AmxConvolution banded(c, strips, outputs, emulated, threads);
  threads.forEach(banded.tasks(), [&](int64_t task) { banded.run(task); });
}

}  // namespace graft::engine::cpu
