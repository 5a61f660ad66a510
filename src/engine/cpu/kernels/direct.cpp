// Convolutions as they are defined, cut into blocks for the cache.
#include "engine/cpu/kernels/convolve.h"

namespace graft::engine::cpu {
namespace {

class Direct {
 public:
  Direct(const Convolution& c, const Matrices& groups, Arithmetic arithmetic,
         const Threads& threads)
      : c_(c),
        out_(c.out),
        added_(out_.takeEarlyResidual()),
        groups_(groups),
        arithmetic_(arithmetic),
        channels_(groups.depth / c.window.taps()),
        pixels_(c.pixels()),
        joined_(channels_ <= kMostJoined && c.in.pixelStride == channels_ && groups.count == 1 &&
                c.window.x.dilation == 1 && c.window.x.taps > 1),
        pieces_(joined_ ? c.window.y.taps : c.window.taps()) {
    const Window& w = c.window;
    const int64_t fresh =
        std::min(w.x.stride, w.x.taps) * w.y.taps * channels_ + (rounds() ? c.in.channels : 0);
    const int64_t panels = groups.count * ceilDiv(groups.columns, panelColumns());
    const int64_t tiles = ceilDiv(pixels_, kTileRows);
    const int64_t wanted = threads.tasksFor(tiles * panels, groups.depth * kTileRows);
    blocks_ = blocksFor(pixels_, fresh, std::min(groups.columns, kStretch));
    if (blocks_ < wanted && pixels_ >= groups.count * groups.columns) {
      blocks_ = std::min(wanted, tiles);
    }
    shares_ = std::min(ceilDiv(wanted, blocks_), panels);
  }

  int64_t tasks() const { return blocks_ * shares_; }

  // A task has a block of pixels, and a share of all groups' panels.
  void run(int64_t task) const {
    const auto [first, count] = rowsOfBlock(pixels_, blocks_, task % blocks_);
    const int64_t width = panelColumns();
    const int64_t panels = ceilDiv(groups_.columns, width);
    const int64_t share = task / blocks_;
    const int64_t last = firstOfPart(groups_.count * panels, shares_, share + 1);
    const float* padding = zeros(c_.in.channels * (joined_ ? c_.window.x.taps : 1));
    const float** left = pointersFor(first, count, padding);
    if (rounds()) roundRows(left, count);
    Product product{.left = left,
                    .rows = count,
                    .length = groups_.depth / pieces_,
                    .pieces = pieces_,
                    .padding = padding,
                    .quick = out_.quick,
                    .arithmetic = arithmetic_};
    const int64_t begin = firstOfPart(groups_.count * panels, shares_, share);
    Fetchers fetchers(ceilDiv(count, kTileRows) * (last - begin));
    addNext(fetchers, first, count);
    const auto [from, floats] = rowsOfBlock(std::ssize(c_.ahead), tasks(), task);
    const int64_t turns =
        std::max<int64_t>(ceilDiv(count, kTileRows) / 2 * (last - begin) * groups_.depth, 1);
    Lookahead later{reinterpret_cast<uintptr_t>(c_.ahead.data() + from),
                    static_cast<uintptr_t>(std::min<int64_t>(ceilDiv(4 * floats, turns), 64))};
    if (floats > 0) product.later = &later;
    product.fetchers = fetchers.ifAny();
    for (int64_t panel = begin; panel < last;) {
      const int64_t group = panel / panels;
      const int64_t column = panel % panels * width;
      const int64_t channel = group * groups_.columns + column;
      product.shift = group * channels_;
      product.right = groups_[group].part(column, std::min((last - panel) * width, kStretch));
      product.bias = c_.bias + group * roundUp(groups_.columns, vectorFloats()) + column;
      product.added = added_.from(first, channel);
      product.out = out_.rows.from(first, channel);
      panel += ceilDiv(product.right.columns, width);
      product.ahead = panel < last ? product.right.data + product.right.size() : nullptr;
      multiply(product);
      out_.complete(first, count, channel, product.right.columns);
    }
  }

 private:
  // The output channels between two passes of the epilogue.
  static constexpr int64_t kStretch = 256;

  bool rounds() const { return arithmetic_ != Arithmetic::kFloat && roundsItsInput(c_.window); }

  // The pointers then lead to the rounded copies.
  void roundRows(const float** rows, int64_t count) const {
    const Rows copies{scratch<float>(Slot::kInputs, count * channels_), channels_};
    const int64_t pitch = c_.window.x.stride * c_.in.pixelStride;
    for (int64_t first = 0, last = 1; first < count; first = last++) {
      while (last < count && rows[last] == rows[last - 1] + pitch) ++last;
      narrow({const_cast<float*>(rows[first]), pitch}, copies.from(first, 0), last - first,
             c_.in.channels);
    }
    for (int64_t row = 0; row < count; ++row) rows[row] = copies.from(row, 0).data;
  }

  // The next block's inputs that the row of outputs above it has not read, and its outputs.
  void addNext(Fetchers& fetchers, int64_t first, int64_t count) const {
    const Window& w = c_.window;
    const int64_t outputs = groups_.count * groups_.columns;
    const int64_t next = first + count;
    // With short sums the asking itself shows, so it must save trips to main memory.
    if (shares_ > 1 || next == pixels_ || !c_.isLarge(outputs, groups_.depth < 32 ? 4 : 1)) return;
    if (w.y.taps >= w.y.stride) {
      const int64_t row = w.y.input(next / w.x.outputs % w.y.outputs) + w.y.reach() - w.y.stride;
      const int64_t area = w.y.stride * w.x.stride;
      fetchers.add(c_.in, next / w.pixels(), row * c_.in.width + next % w.x.outputs * area,
                   count * area);
    }
    if (count * outputs > cacheFloats() / 4) return;
    const int64_t coming = std::min(count, pixels_ - next);
    fetchers.add(out_.rows.from(next, 0), coming, outputs);
    if (added_.data != out_.rows.data) fetchers.add(added_.from(next, 0), coming, outputs);
    fetchers.add(out_.residual.from(first, 0), count, outputs);
  }

  const float** pointersFor(int64_t first, int64_t count, const float* padding) const {
    const Window& w = c_.window;
    const auto pointers = scratch<const float*>(Slot::kPointers, pieces_ * count);
    float* patch = joined_ ? scratch<float>(Slot::kInputs, count * groups_.depth) : nullptr;
    for (int64_t done = 0; done < count;) {
      const int64_t image = (first + done) / w.pixels();
      const int64_t y = (first + done) / w.x.outputs % w.y.outputs;
      const int64_t x = (first + done) % w.x.outputs;
      const int64_t run = std::min(count - done, w.x.outputs - x);
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        const int64_t row = w.y.input(y, joined_ ? piece : piece / w.x.taps);
        const float** target = pointers + piece * count + done;
        if (row < 0 || row >= c_.in.height) {
          std::fill_n(target, run, padding);
        } else if (joined_) {
          pointAtRuns(c_.in.at(image, row, 0), x, {target, static_cast<size_t>(run)}, patch);
        } else {
          pointAtPixels(c_.in.at(image, row, 0), w.x.input(x, piece % w.x.taps),
                        {target, static_cast<size_t>(run)}, padding);
        }
      }
      done += run;
    }
    return pointers;
  }

  void pointAtPixels(const float* row, int64_t column, std::span<const float*> pointers,
                     const float* padding) const {
    const int64_t step = c_.window.x.stride;
    const int64_t width = c_.in.width;
    const int64_t pitch = c_.in.pixelStride;
    for (const float*& pointer : pointers) {
      pointer = column >= 0 && column < width ? row + column * pitch : padding;
      column += step;
    }
  }

  // A run that reaches into the padding is copied to `patch`, which moves on.
  void pointAtRuns(const float* row, int64_t x, std::span<const float*> pointers,
                   float*& patch) const {
    const int64_t length = c_.window.x.taps * channels_;
    const int64_t step = c_.window.x.stride * channels_;
    const int64_t end = c_.in.width * channels_;
    int64_t begin = c_.window.x.input(x) * channels_;
    for (const float*& pointer : pointers) {
      if (begin >= 0 && begin + length <= end) {
        pointer = row + begin;
      } else {
        pointer = patch;
        for (int64_t i = begin; i < begin + length; ++i) *patch++ = i >= 0 && i < end ? row[i] : 0;
      }
      begin += step;
    }
  }

  const Convolution& c_;
  Destination out_;
  Rows added_;
  const Matrices& groups_;
  Arithmetic arithmetic_;
  int64_t channels_;
  int64_t pixels_;
  bool joined_;
  int64_t pieces_;
  int64_t blocks_;
  int64_t shares_;
};

}  // namespace

void convolveDirectly(const Convolution& c, const Matrices& groups, Arithmetic arithmetic,
                      const Threads& threads) {
  const Direct direct(c, groups, arithmetic, threads);
  threads.forEach(direct.tasks(), [&](int64_t task) { direct.run(task); });
}

}  // namespace graft::engine::cpu
