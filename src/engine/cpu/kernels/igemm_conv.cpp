// The indirect GEMM convolution: M is the output pixels, and each tap is a segment of K.
#include "engine/cpu/kernels/convolution.h"

namespace graft::engine::cpu {
namespace {

// T is the input's element type.
template <class T>
class IndirectGemm {
 public:
  IndirectGemm(const Convolution& c, const PackedWeights& groups, const Threads& threads)
      : c_(c),
        out_(c.out),
        residual_(out_.takeEarlyResidual()),
        groups_(groups),
        b_(groups.shape),
        rounds_(b_.config->a != c.in.type),
        channels_(b_.k / c.window.taps()),
        pixels_(c.pixels()),
        joined_(channels_ * kSize <= kMaxJoinedBytes && c.in.pixelStride == channels_ &&
                groups.count == 1 && c.window.x.dilation == 1 && c.window.x.taps > 1),
        segments_(joined_ ? c.window.y.taps : c.window.taps()) {
    const Window& w = c.window;
    const int64_t newBytes = std::min(w.x.stride, w.x.taps) * w.y.taps * channels_ * kSize +
                             (rounds_ ? 2 * channels_ : 0);
    const int64_t panels = groups.count * ceilDiv(b_.n, b_.config->nr);
    const int64_t tiles = ceilDiv(pixels_, kMR);
    const int64_t wanted = threads.tasksFor(tiles * panels, b_.k / b_.config->kr * kMR);
    blocks_ = blocksFor(pixels_, newBytes + 4 * std::min(b_.n, kNC));
    if (blocks_ < wanted && pixels_ >= groups.count * b_.n) blocks_ = std::min(wanted, tiles);
    shares_ = std::min(ceilDiv(wanted, blocks_), panels);
  }

  void run(const Threads& threads) const {
    threads.forEach(blocks_ * shares_, [&](int64_t task) { runTask(task); });
  }

 private:
  static constexpr int64_t kSize = sizeof(T);
  // The output channels between two passes of the epilogue.
  static constexpr int64_t kNC = 256;

  // A task has an MC block of pixels, and a share of all groups' panels.
  void runTask(int64_t task) const {
    const auto [first, count] = rowsOfBlock(pixels_, blocks_, task % blocks_);
    const int64_t nr = b_.config->nr;
    const int64_t panels = ceilDiv(b_.n, nr);
    const int64_t begin = firstOfPart(groups_.count * panels, shares_, task / blocks_);
    const int64_t end = firstOfPart(groups_.count * panels, shares_, task / blocks_ + 1);
    const void* zero = zeros(c_.in.channels * (joined_ ? c_.window.x.taps : 1));
    const void** a = indirectionFor(first, count, zero);
    if (rounds_) roundRows(a, count);
    Prefetcher prefetcher(ceilDiv(count, kMR) * (end - begin));
    prefetchNextBlock(prefetcher, first, count);
    PrefetchCursor later = laterWeightsFor(task, ceilDiv(count, kMR) / 2 * (end - begin));
    GemmArgs args{.a = a,
                  .m = count,
                  .kc = b_.k / segments_,
                  .segments = segments_,
                  .zero = zero,
                  .activation = out_.fused,
                  .laterWeights = later.step > 0 ? &later : nullptr,
                  .prefetcher = prefetcher.ifAny()};
    const bool buffered = out_.rows.data == nullptr;
    for (int64_t panel = begin; panel < end;) {
      const int64_t group = panel / panels;
      const int64_t column = panel % panels * nr;
      const int64_t channel = group * b_.n + column;
      args.aOffset = group * channels_;
      args.b = groups_[group].part(column, std::min((end - panel) * nr, kNC));
      args.bias = c_.bias + group * roundUp(b_.n, b_.config->lanes) + column;
      args.residual = residual_.from(first, channel);
      args.c = buffered ? Rows{scratch<float>(Slot::kOutputs, count * args.b.n), args.b.n}
                        : out_.rows.from(first, channel);
      panel += ceilDiv(args.b.n, nr);
      args.nextB = panel < end ? args.b.end() : nullptr;
      gemm(args);
      out_.store(out_.rest, args.c, first, count, channel, args.b.n);
    }
  }

  // This task's share of them, spread over the K of `tiles` tiles.
  PrefetchCursor laterWeightsFor(int64_t task, int64_t tiles) const {
    const auto [from, bytes] = rowsOfBlock(std::ssize(c_.laterWeights), blocks_ * shares_, task);
    const int64_t steps = std::max<int64_t>(tiles * b_.k / b_.config->kr, 1);
    return {reinterpret_cast<uintptr_t>(c_.laterWeights.data() + from),
            static_cast<uintptr_t>(std::min(ceilDiv(bytes, steps), kLineBytes))};
  }

  // The indirection buffer then points at the rounded copies.
  void roundRows(const void** rows, int64_t count) const {
    const Matrix<BFloat16> copies{scratch<BFloat16>(Slot::kInputs, count * channels_), channels_};
    const int64_t pitch = c_.window.x.stride * c_.in.pixelStride;
    const auto follows = [&](int64_t row) {
      return reinterpret_cast<uintptr_t>(rows[row]) ==
             reinterpret_cast<uintptr_t>(rows[row - 1]) + pitch * kSize;
    };
    for (int64_t first = 0, last = 1; first < count; first = last++) {
      while (last < count && follows(last)) ++last;
      toBf16({rows[first], c_.in.type, pitch}, copies.from(first, 0), last - first, c_.in.channels,
             channels_);
    }
    for (int64_t row = 0; row < count; ++row) rows[row] = copies.from(row, 0).data;
  }

  // Its outputs, and those of its inputs that the row of outputs above it has not read.
  void prefetchNextBlock(Prefetcher& prefetcher, int64_t first, int64_t count) const {
    const Window& w = c_.window;
    const int64_t outputs = groups_.count * b_.n;
    const int64_t next = first + count;
    // With a small K the prefetches' own cost shows, so they must save trips to DRAM.
    const int64_t margin = b_.k < 32 * b_.config->kr ? 4 : 1;
    if (shares_ > 1 || next == pixels_ || !c_.isLarge(outputs, margin)) return;
    if (w.y.taps >= w.y.stride) {
      const int64_t row = w.y.input(next / w.x.outputs % w.y.outputs) + w.y.reach() - w.y.stride;
      const int64_t area = w.y.stride * w.x.stride;
      prefetchPixels<T>(prefetcher, c_.in, next / w.pixels(),
                        row * c_.in.width + next % w.x.outputs * area, count * area);
    }
    if (count * outputs > cpuProfile().l2Floats() / 4) return;
    const int64_t coming = std::min(count, pixels_ - next);
    prefetcher.add(out_.rows.from(next, 0), coming, outputs);
    prefetcher.add(out_.rounded.from(next, 0), coming, outputs);
    if (residual_.data != out_.rows.data) prefetcher.add(residual_.from(next, 0), coming, outputs);
    prefetcher.add(out_.residual.from(first, 0), count, outputs);
  }

  const void** indirectionFor(int64_t first, int64_t count, const void* zero) const {
    const Window& w = c_.window;
    const auto pointers = scratch<const void*>(Slot::kPointers, segments_ * count);
    T* patch = joined_ ? scratch<T>(Slot::kInputs, count * b_.k) : nullptr;
    for (int64_t done = 0; done < count;) {
      const int64_t image = (first + done) / w.pixels();
      const int64_t y = (first + done) / w.x.outputs % w.y.outputs;
      const int64_t x = (first + done) % w.x.outputs;
      const int64_t run = std::min(count - done, w.x.outputs - x);
      for (int64_t segment = 0; segment < segments_; ++segment) {
        const int64_t row = w.y.input(y, joined_ ? segment : segment / w.x.taps);
        const std::span target(pointers + segment * count + done, static_cast<size_t>(run));
        if (row < 0 || row >= c_.in.height) {
          std::ranges::fill(target, zero);
        } else if (joined_) {
          pointAtRuns(c_.in.at<T>(image, row, 0), x, target, patch);
        } else {
          pointAtPixels(c_.in.at<T>(image, row, 0), w.x.input(x, segment % w.x.taps), target, zero);
        }
      }
      done += run;
    }
    return pointers;
  }

  void pointAtPixels(const T* row, int64_t column, std::span<const void*> pointers,
                     const void* zero) const {
    const int64_t step = c_.window.x.stride;
    const int64_t width = c_.in.width;
    const int64_t pitch = c_.in.pixelStride;
    for (const void*& pointer : pointers) {
      pointer = column >= 0 && column < width ? row + column * pitch : zero;
      column += step;
    }
  }

  // A run that reaches into the padding is copied to `patch`, which advances.
  void pointAtRuns(const T* row, int64_t x, std::span<const void*> pointers, T*& patch) const {
    const int64_t length = c_.window.x.taps * channels_;
    const int64_t step = c_.window.x.stride * channels_;
    const int64_t end = c_.in.width * channels_;
    int64_t begin = c_.window.x.input(x) * channels_;
    for (const void*& pointer : pointers) {
      if (begin >= 0 && begin + length <= end) {
        pointer = row + begin;
      } else {
        pointer = patch;
        for (int64_t i = begin; i < begin + length; ++i) {
          *patch++ = i >= 0 && i < end ? row[i] : T(0);
        }
      }
      begin += step;
    }
  }

  const Convolution& c_;
  Destination out_;
  // The one that the microkernel adds.
  Rows residual_;
  const PackedWeights& groups_;
  const PackedB& b_;
  bool rounds_;
  // Of one group, padded to a multiple of KR.
  int64_t channels_;
  int64_t pixels_;
  // Whether a segment is a row of the window, and not one tap.
  bool joined_;
  int64_t segments_;
  int64_t blocks_;
  int64_t shares_;
};

}  // namespace

void convolveIndirectGemm(const Convolution& c, const PackedWeights& groups,
                          const Threads& threads) {
  if (c.in.type == kBf16) return IndirectGemm<BFloat16>(c, groups, threads).run(threads);
  IndirectGemm<float>(c, groups, threads).run(threads);
}

}  // namespace graft::engine::cpu
