#include "ops/roi/separable.h"

#include "ops/common/contract.h"
#include "ops/roi/bins.h"

namespace graft::ops::roi {
namespace {

// The taps of all regions.
class Table {
 public:
  // It has room for two samples in each of `bins` bins.
  explicit Table(size_t bins) {
    taps_.reserve(4 * bins);
    loose_.reserve(64);
    ends_.reserve(16);
  }

  const AxisTap* data() const { return taps_.data(); }

  std::span<const AxisTap> of(const Bins& bins) const {
    return std::span(taps_).subspan(bins.start, int64_t{bins.end - bins.first} * bins.count);
  }

  // The side runs along an axis of `size` pixels, which lie `step` apart.
  Bins add(const Side& side, int32_t binCount, int32_t size, int32_t step) {
    Bins bins{.start = taps_.size()};
    loose_.clear();
    ends_.assign(1, 0);
    for (int32_t bin = 0; bin < binCount && side.samples > 0; ++bin) {
      addBin(side, bin, size, step);
      if (loose_.size() == ends_.back()) {
        if (loose_.empty()) continue;
        break;
      }
      if (bins.end == 0) bins.first = bin;
      bins.end = bin + 1;
      bins.count = std::max(bins.count, static_cast<int32_t>(loose_.size() - ends_.back()));
      ends_.push_back(loose_.size());
    }
    // Equally many taps in each bin make the loops predictable.
    for (size_t i = 1; i < ends_.size(); ++i) {
      for (size_t k = ends_[i - 1]; k < ends_[i - 1] + bins.count; ++k) {
        taps_.push_back(k < ends_[i] ? loose_[k] : AxisTap{loose_[ends_[i] - 1].offset, 0});
      }
    }
    return bins;
  }

 private:
  void addBin(const Side& side, int32_t bin, int32_t size, int32_t step) {
    const float start = side.binStart(bin);
    const auto [first, end] = side.onMap(start, size);
    const float share = 1 / static_cast<float>(side.samples);
    for (int32_t sample = first; sample < end; ++sample) {
      const Linear at = edgeBorder(start + side.offsetOf(sample), size);
      if (at.low == kOutside) continue;
      merge(at.low * step, at.lowWeight * share);
      merge(at.high * step, at.highWeight * share);
    }
  }

  void merge(int32_t offset, float weight) {
    const size_t size = loose_.size();
    for (size_t i = size; i > ends_.back() && i + 3 > size; --i) {
      if (loose_[i - 1].offset != offset) continue;
      loose_[i - 1].weight += weight;
      return;
    }
    loose_.push_back({offset, weight});
  }

  std::vector<AxisTap> taps_;
  std::vector<AxisTap> loose_;  // of the side at hand
  std::vector<size_t> ends_;    // of its bins
};

// The regions of one map.
struct Group {
  size_t begin;
  size_t end;
  std::vector<uint8_t> footprint;
};

class Averager {
 public:
  Averager(const op::Call& call, const Pooling& job)
      : call_(call), job_(job), table_(job.rois.size() * (job.height + job.width)) {
    grids_.reserve(job.rois.size());
    for (size_t i = 0; i < job.rois.size(); ++i) {
      const Roi& roi = job.rois[i];
      const int32_t width = job.widthOf(roi);
      BinGrid grid{table_.add(roi.region.y, job.height, job.heightOf(roi), width),
                   table_.add(roi.region.x, job.width, width, 1)};
      if (grid.rows.count == 0 || grid.columns.count == 0) grid = {};
      grids_.push_back(grid);
      taps_ += std::ssize(table_.of(grid.rows)) * std::ssize(table_.of(grid.columns));
      if (i == 0 || roi.map != job.rois[i - 1].map) groups_.push_back({i, i, {}});
      ++groups_.back().end;
    }
  }

  void run() {
    if (job_.channels() == 1 || (job_.channels() <= 4 && taps_ < mapOf(groups_[0]).stride)) {
      return averagePlanes();
    }
    for (Group& group : groups_) mark(group);
    // Where there are few blocks and many taps, each block is packed by several tasks.
    const int64_t blocks = ceilDiv(job_.channels(), kBlock);
    const int64_t tasks = blocks * std::ssize(groups_);
    const int64_t shares = std::clamp<int64_t>(taps_ / (8 * mapOf(groups_[0]).stride + (1 << 16)),
                                               1, ceilDiv(8, tasks));
    call_.parallelFor(tasks * shares, [&](int64_t task) {
      const Group& group = groups_[task / shares / blocks];
      const auto bound = [&](int64_t share) {
        return group.begin + (group.end - group.begin) * share / shares;
      };
      const int64_t share = task % shares;
      average(group, task / shares % blocks * kBlock, bound(share), bound(share + 1));
    });
  }

 private:
  const Planes<const float>& mapOf(const Group& group) const {
    return job_.maps[job_.rois[group.begin].map];
  }

  // A few taps of a few channels are not worth packing.
  void averagePlanes() const {
    const int64_t count = std::ssize(grids_);
    const int64_t points = job_.points();
    parallelRanges(call_, count, grainFor(taps_ / count), [&](int64_t first, int64_t size) {
      for (int64_t i = first; i < first + size; ++i) {
        const Planes<const float>& map = job_.maps[job_.rois[i].map];
        float* out = job_.outOf(job_.rois[i]);
        std::fill_n(out, map.channels * points, 0.0F);
        for (int64_t c = 0; c < map.channels; ++c) {
          sumBins(map.data + c * map.stride, 1, table_.data(), grids_[i], job_.width,
                  out + c * points);
        }
      }
    });
  }

  void mark(Group& group) const {
    group.footprint.resize(static_cast<size_t>(ceilDiv(mapOf(group).stride, kRun)));
    for (size_t i = group.begin; i < group.end; ++i) {
      if (grids_[i].rows.count == 0) continue;
      const auto [left, right] =
          std::ranges::minmax(table_.of(grids_[i].columns), {}, &AxisTap::offset);
      for (const AxisTap& row : table_.of(grids_[i].rows)) {
        std::fill(group.footprint.begin() + (row.offset + left.offset) / kRun,
                  group.footprint.begin() + (row.offset + right.offset) / kRun + 1, 1);
      }
    }
  }

  void average(const Group& group, int64_t channel, size_t begin, size_t end) const {
    if (begin == end) return;
    const PackedBlock block(call_, mapOf(group), channel, group.footprint);
    const int64_t points = job_.points();
    const int64_t total = std::ssize(job_.rois) * job_.channels() * points;
    const auto pixels = call_.scratch<float>(points * block.pitch());
    for (size_t i = begin; i < end; ++i) {
      const auto& [rows, columns] = grids_[i];
      if (int64_t{rows.end - rows.first} * (columns.end - columns.first) < points) {
        std::fill_n(pixels.get(), points * block.pitch(), 0.0F);
      }
      sumBins(block.data(), block.pitch(), table_.data(), grids_[i], job_.width, pixels.get());
      writeOut(pixels.get(), block.pitch(), points,
               {job_.outOf(job_.rois[i]) + channel * points, block.channels(), points}, total);
    }
    finishWriting();
  }

  const op::Call& call_;
  const Pooling& job_;
  Table table_;
  std::vector<BinGrid> grids_;
  std::vector<Group> groups_;
  int64_t taps_ = 0;
};

}  // namespace

void averageUpright(const op::Call& call, const Pooling& job) { Averager(call, job).run(); }

}  // namespace graft::ops::roi
