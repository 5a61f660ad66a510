// Traces each channel of a head back to the layer that made it, and notes what happened on the way.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "graph/shapes.h"

namespace graft::detect {

/// A set of the flags below; 0 if nothing is known.
using Origin = uint16_t;

namespace origin {
inline constexpr Origin kLayer = 1 << 0;    ///< the plain output of a convolution or product
inline constexpr Origin kSigmoid = 1 << 1;  ///< or Softmax
inline constexpr Origin kConstant = 1 << 2;
inline constexpr Origin kComputed = 1 << 3;  ///< arithmetic came after the layer or Sigmoid
inline constexpr Origin kExp = 1 << 4;
inline constexpr Origin kHalved = 1 << 5;  ///< as when two corners are averaged into a centre
inline constexpr Origin kAlone = 1 << 6;   ///< was a tensor of one channel before a Concat
inline constexpr Origin kOverwritten = 1 << 7;
inline constexpr Origin kSoftmax = 1 << 8;
inline constexpr Origin kInteger = 1 << 9;  ///< was an integer, as a class or an index is
}  // namespace origin

/// A probability to which nothing more was done.
inline bool isScore(Origin flags) {
  return (flags & ~(origin::kAlone | origin::kSoftmax)) == origin::kSigmoid;
}

struct ChannelTrace {
  std::vector<Origin> channels;
  /// The candidates of each feature level, if the graph joins levels in plain sight.
  std::vector<int64_t> levels;
};

ChannelTrace traceChannels(const graph::Value& head, size_t axis, const graph::ShapeTable& shapes);

}  // namespace graft::detect
