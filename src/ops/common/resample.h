// The kernel of every op whose outputs are taps of a planar map, the same taps in each channel.
//
// The op says which taps, once. Then the map is interleaved 16 channels at a time, so that a tap is
// one cache line. A few taps of a few channels are not worth that, and are gathered from planes.
#pragma once

#include <functional>
#include <span>

#include "ops/common/layout.h"
#include "ops/common/sampling.h"

namespace graft::ops {

/// Points that are next to each other in the output, and have equally many taps.
struct Piece {
  static constexpr int64_t kMaxPoints = 256;

  size_t map;
  int64_t points;
  int64_t taps;
  /// In the first channel.
  float* out;
  /// For the op: what the points belong to, and the number of the first.
  int64_t item;
  int64_t first;
};

/// Appends the pieces of `whole`, which may have any number of points.
void addPieces(const Piece& whole, std::vector<Piece>& pieces);

struct Resampling {
  /// They have equally many channels.
  std::span<const Planes<const float>> maps;
  /// Those of one map stand together, and are fastest in the order of their places in it.
  std::span<const Piece> pieces;
  /// From one channel of the output to the next.
  int64_t outStride;
  /// Writes tap t of point p at t * stride + p.
  std::function<void(const Piece&, const Taps&)> fill;
  Reduction reduction = Reduction::kSum;
};

void resample(const op::Call& call, const Resampling& job);

}  // namespace graft::ops
