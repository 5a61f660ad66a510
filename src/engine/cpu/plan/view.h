// A strided view of a buffer, and the ops on it that need no copy.
#pragma once

#include <optional>

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

/// ONNX's order: 0, 1, 2 and so on.
Dims plainOrder(int64_t rank);
inline const Dims& channelsLastOrder() {
  static const Dims kOrder = {0, 2, 3, 1};
  return kOrder;
}

/// So few would leave much of a channels-last vector empty. If they come as planes, they stay so.
inline constexpr int64_t kFewChannels = 8;

/// Throws unless the two broadcast.
Dims broadcastDims(const Dims& a, const Dims& b);

struct View {
  int buffer = kAbsent;
  /// The offset and the strides are in elements.
  int64_t offset = 0;
  Dims dims;
  Dims strides;
  ElementType type = kFloat32;

  /// Without gaps. `order` has the axes from the outermost to the innermost.
  static View dense(const Dims& dims, const Dims& order);
  static View plain(const Dims& dims) { return dense(dims, plainOrder(dims.rank())); }

  int64_t rank() const { return dims.rank(); }
  Dims order() const { return orderOf(dims, strides); }
  bool isDenseAlong(int64_t axis) const { return dims[axis] == 1 || strides[axis] == 1; }
  /// Whether the two have the same sizes, offset and strides. The buffer and the type may differ.
  bool hasLayoutOf(const View& other) const;

  View transposed(const Dims& axes) const;
  View sliced(int64_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  View broadcast(const Dims& to) const;
  /// The inverse: an axis that repeats one element gets the size 1.
  View unbroadcast() const;
  /// Nothing if that would take a copy.
  std::optional<View> reshaped(const Dims& to) const;
};

/// The elements that `view` shows of a constant.
Constant gathered(const Constant& constant, const View& view);

}  // namespace graft::engine::cpu
