#include "ops/common/resample.h"

#include <array>
#include <atomic>
#include <numeric>
#include <optional>

#include "ops/common/gather.h"

namespace graft::ops {
namespace {

constexpr int64_t kTapsPerTask = int64_t{1} << 15;
// A table ends with its map once it has the first number of taps, and anywhere at the second.
constexpr int64_t kEnoughTaps = int64_t{1} << 19;
constexpr int64_t kMaxTaps = int64_t{1} << 22;

int64_t sizeOf(const Piece& piece) { return piece.points * piece.taps; }

// The numbers of the pieces at which tasks begin, and then that of all pieces.
std::vector<size_t> taskBounds(std::span<const Piece> pieces) {
  std::vector<size_t> bounds = {0};
  int64_t taps = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    taps += sizeOf(pieces[i]);
    if (taps < kTapsPerTask && i + 1 < pieces.size()) continue;
    bounds.push_back(i + 1);
    taps = 0;
  }
  return bounds;
}

void gatherPiece(const PackedBlock& block, const Resampling& job, const Piece& piece,
                 const Taps& taps, int64_t channel) {
  alignas(64) std::array<float, Piece::kMaxPoints * kBlock> pixels;
  gatherBlock(block, piece, taps, job.reduction, pixels.data());
  writeOut(pixels.data(), block.pitch(), piece.points,
           {piece.out + channel * job.outStride, block.channels(), job.outStride},
           std::ssize(job.pieces) * piece.points * job.maps[0].channels);
}

// With one block of channels, taps are used as they are made. A map is packed if enough is read.
void resampleDirectly(const op::Call& call, const Resampling& job) {
  std::vector<int64_t> reads(job.maps.size());
  for (const Piece& piece : job.pieces) reads[piece.map] += sizeOf(piece);
  std::vector<std::optional<PackedBlock>> blocks(job.maps.size());
  const int64_t channels = job.maps[0].channels;
  call.parallelFor(std::ssize(blocks), [&](int64_t i) {
    if (reads[i] * (channels - 1) > job.maps[i].stride * pitchFor(channels) / 4) {
      blocks[i].emplace(call, job.maps[i], 0, std::span<const uint8_t>());
    }
  });
  const std::vector<size_t> bounds = taskBounds(job.pieces);
  call.parallelFor(std::ssize(bounds) - 1, [&](int64_t task) {
    const auto pieces = job.pieces.subspan(bounds[task], bounds[task + 1] - bounds[task]);
    const int64_t size = sizeOf(*std::ranges::max_element(pieces, {}, sizeOf));
    constexpr int64_t kFew = 16 * Piece::kMaxPoints;
    alignas(64) std::array<int32_t, kFew> fewPixels;
    alignas(64) std::array<float, kFew> fewWeights;
    const auto pixels = size > kFew ? call.scratch<int32_t>(size) : nullptr;
    const auto weights = size > kFew ? call.scratch<float>(size) : nullptr;
    for (const Piece& piece : pieces) {
      const Taps taps{pixels ? pixels.get() : fewPixels.data(),
                      weights ? weights.get() : fewWeights.data(), piece.points};
      job.fill(piece, taps);
      if (const auto& block = blocks[piece.map]) {
        gatherPiece(*block, job, piece, taps, 0);
      } else {
        gatherPlanes(job.maps[piece.map], piece, taps, job.reduction, job.outStride);
      }
    }
    finishWriting();
  });
}

// Some pieces, with the table of all their taps.
class Chunk {
 public:
  Chunk(const op::Call& call, const Resampling& job, std::span<const Piece> pieces)
      : call_(call), job_(job), pieces_(pieces), starts_(pieces.size() + 1) {
    std::transform_inclusive_scan(pieces.begin(), pieces.end(), starts_.begin() + 1, std::plus(),
                                  sizeOf);
    pixels_ = call.scratch<int32_t>(starts_.back());
    weights_ = call.scratch<float>(starts_.back());
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (i == 0 || pieces[i].map != pieces[i - 1].map) groups_.push_back({i, i, {}});
      ++groups_.back().end;
    }
    for (Group& group : groups_) {
      // Marking is worth it while it costs little beside packing the whole map.
      const Planes<const float>& map = mapOf(group);
      if (tapsOf(group) < map.stride * map.channels / 32) {
        group.footprint.resize(static_cast<size_t>(ceilDiv(map.stride, kRun)));
      }
    }
  }

  void run() {
    const std::vector<size_t> bounds = taskBounds(pieces_);
    call_.parallelFor(std::ssize(bounds) - 1, [&](int64_t task) {
      for (size_t i = bounds[task]; i < bounds[task + 1]; ++i) fill(i);
    });

    for (Group& group : groups_) {
      group.scattered = tapsOf(group) < 4 * std::ranges::count(group.footprint, 1);
    }

    // Where there are few blocks and many taps, each block is packed by several tasks.
    const int64_t blocks = ceilDiv(job_.maps[0].channels, kBlock);
    const int64_t tasks = blocks * std::ssize(groups_);
    const int64_t shares = std::clamp<int64_t>(
        starts_.back() / (32 * mapOf(groups_[0]).stride + kTapsPerTask), 1, ceilDiv(8, tasks));
    call_.parallelFor(tasks * shares, [&](int64_t task) {
      const Group& group = groups_[task / shares / blocks];
      const auto bound = [&](int64_t share) {
        return group.begin + (group.end - group.begin) * share / shares;
      };
      gather(group, task / shares % blocks * kBlock, bound(task % shares),
             bound(task % shares + 1));
    });
  }

 private:
  // The pieces of one map.
  struct Group {
    size_t begin;
    size_t end;
    std::vector<uint8_t> footprint;
    /// So few taps fall on each run of the footprint that packing it is not worth while.
    bool scattered = false;
  };

  const Planes<const float>& mapOf(const Group& group) const {
    return job_.maps[pieces_[group.begin].map];
  }
  int64_t tapsOf(const Group& group) const { return starts_[group.end] - starts_[group.begin]; }
  Taps taps(size_t piece) const {
    return {pixels_.get() + starts_[piece], weights_.get() + starts_[piece], pieces_[piece].points};
  }

  void fill(size_t piece) {
    job_.fill(pieces_[piece], taps(piece));
    auto& footprint = std::ranges::upper_bound(groups_, piece, {}, &Group::end)->footprint;
    if (footprint.empty()) return;
    uint8_t* runs = footprint.data();
    for (const int32_t pixel : std::span(taps(piece).pixel, sizeOf(pieces_[piece]))) {
      std::atomic_ref(runs[std::max(pixel, 0) / kRun]).store(1, std::memory_order_relaxed);
    }
  }

  void gather(const Group& group, int64_t channel, size_t begin, size_t end) const {
    if (begin == end) return;
    if (group.scattered) {
      const Planes<const float>& map = mapOf(group);
      const Planes<const float> some{map.data + channel * map.stride,
                                     std::min(kBlock, map.channels - channel), map.stride};
      for (size_t i = begin; i < end; ++i) {
        Piece piece = pieces_[i];
        piece.out += channel * job_.outStride;
        gatherPlanes(some, piece, taps(i), job_.reduction, job_.outStride);
      }
      return;
    }
    const PackedBlock block(call_, mapOf(group), channel, group.footprint);
    for (size_t i = begin; i < end; ++i) gatherPiece(block, job_, pieces_[i], taps(i), channel);
    finishWriting();
  }

  const op::Call& call_;
  const Resampling& job_;
  std::span<const Piece> pieces_;
  std::vector<int64_t> starts_;
  op::Scratch<int32_t> pixels_;
  op::Scratch<float> weights_;
  std::vector<Group> groups_;
};

}  // namespace

void addPieces(const Piece& whole, std::vector<Piece>& pieces) {
  const int64_t step = std::clamp<int64_t>(kEnoughTaps / whole.taps, 1, Piece::kMaxPoints);
  for (int64_t first = 0; first < whole.points; first += step) {
    pieces.push_back({whole.map, std::min(step, whole.points - first), whole.taps,
                      whole.out + first, whole.item, whole.first + first});
  }
}

void resample(const op::Call& call, const Resampling& job) {
  if (job.pieces.empty()) return;
  if (job.maps[0].channels <= kBlock) return resampleDirectly(call, job);
  size_t begin = 0;
  int64_t taps = 0;
  for (size_t end = 1; end <= job.pieces.size(); ++end) {
    taps += sizeOf(job.pieces[end - 1]);
    if (end < job.pieces.size()) {
      const bool newMap = job.pieces[end].map != job.pieces[end - 1].map;
      if (taps < (newMap ? kEnoughTaps : kMaxTaps)) continue;
    }
    Chunk(call, job, job.pieces.subspan(begin, end - begin)).run();
    begin = end;
    taps = 0;
  }
}

}  // namespace graft::ops
