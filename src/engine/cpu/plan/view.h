// Where a tensor's elements lie in a buffer, and the ways to look at them anew without a copy.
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
  /// kAbsent for a view of a Constant.
  int buffer = kAbsent;
  int64_t offset = 0;
  Dims dims;
  Dims strides;

  /// Without gaps. `order` has the axes from the outermost to the innermost.
  static View dense(const Dims& dims, const Dims& order);
  static View plain(const Dims& dims) { return dense(dims, plainOrder(dims.rank())); }

  int64_t rank() const { return dims.rank(); }
  Dims order() const { return orderOf(dims, strides); }
  bool isDenseAlong(int64_t axis) const { return dims[axis] == 1 || strides[axis] == 1; }
  /// Whether the two have the same elements at the same places, apart from the buffer.
  bool liesAs(const View& other) const;

  View transposed(const Dims& axes) const;
  View sliced(int64_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  View broadcast(const Dims& to) const;
  /// Nothing if that would take a copy.
  std::optional<View> reshaped(const Dims& to) const;

  /// Calls visit(offset) for each element, in ONNX's order.
  template <class Visit>
  void forEach(const Visit& visit) const {
    Dims place = Dims::filled(rank(), 0);
    int64_t at = offset;
    for (int64_t left = dims.count(); left > 0; --left) {
      visit(at);
      for (int64_t axis = rank() - 1; axis >= 0; --axis) {
        at += strides[axis];
        if (++place[axis] < dims[axis]) break;
        at -= strides[axis] * std::exchange(place[axis], 0);
      }
    }
  }
};

/// The most elements that a Constant may have which is not stored in the file.
inline constexpr int64_t kMostComputed = int64_t{1} << 26;
int64_t computedCount(const Dims& dims);

/// The elements that `view` shows of a constant.
Constant gathered(const Constant& constant, const View& view);

}  // namespace graft::engine::cpu
