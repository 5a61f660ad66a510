#include "engine/cpu/plan/view.h"

#include <ranges>

#include "engine/cpu/kernels/copy.h"

namespace graft::engine::cpu {

Dims plainOrder(int64_t rank) {
  Dims order;
  while (order.rank() < rank) order.append(order.rank());
  return order;
}

Dims broadcastDims(const Dims& a, const Dims& b) {
  Dims both = a.rank() >= b.rank() ? a : b;
  for (int64_t axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      fail("the shapes ", a.shape(), " and ", b.shape(), " do not broadcast");
    }
    both[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  both.count();
  return both;
}

View View::dense(const Dims& dims, const Dims& order) {
  dims.count();
  View view{.dims = dims, .strides = dims};
  int64_t stride = 1;
  for (const int64_t axis : order | std::views::reverse) {
    view.strides[axis] = stride;
    stride *= std::max<int64_t>(dims[axis], 1);
  }
  return view;
}

bool View::hasLayoutOf(const View& other) const {
  if (dims != other.dims || offset != other.offset) return false;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

View View::transposed(const Dims& axes) const {
  if (!std::ranges::is_permutation(axes, plainOrder(rank()))) {
    fail(axes.shape(), " is no order of ", rank(), " axes");
  }
  View view{.buffer = buffer, .offset = offset, .type = type};
  for (const int64_t axis : axes) {
    view.dims.append(dims[axis]);
    view.strides.append(strides[axis]);
  }
  return view;
}

View View::sliced(int64_t axis, int64_t first, int64_t count, int64_t step) const {
  if (count < 0 || count > dims[axis] || (count > 0 && (first < 0 || first >= dims[axis])) ||
      (count > 1 && (first + (count - 1) * step < 0 || first + (count - 1) * step >= dims[axis]))) {
    fail("an axis of the size ", dims[axis], " has no ", count, " elements from ", first, " on");
  }
  View view = *this;
  view.dims[axis] = count;
  if (count > 0) view.offset += first * strides[axis];
  if (count > 1) view.strides[axis] *= step;
  return view;
}

View View::broadcast(const Dims& to) const {
  if (broadcastDims(dims, to) != to) {
    fail("the shape ", dims.shape(), " does not broadcast to ", to.shape());
  }
  View view{buffer, offset, to, Dims::filled(to.rank(), 0), type};
  for (int64_t axis = -rank(); axis < 0; ++axis) {
    if (dims[axis] != 1) view.strides[axis] = strides[axis];
  }
  return view;
}

View View::unbroadcast() const {
  View view = *this;
  for (int64_t axis = 0; axis < rank() && dims.count() > 0; ++axis) {
    if (strides[axis] == 0) view.dims[axis] = 1;
  }
  return view;
}

// From the inside out, the new axes use up runs of old axes that follow each other in memory.
std::optional<View> View::reshaped(const Dims& to) const {
  if (to.count() != dims.count()) fail("the shape ", dims.shape(), " cannot become ", to.shape());
  View view{buffer, offset, to, Dims::filled(to.rank(), 0), type};
  if (to.count() == 0) return view;
  int64_t old = rank();
  int64_t left = 1;
  int64_t stride = 0;
  for (int64_t axis = to.rank() - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    while (left % to[axis] != 0) {
      if (dims[--old] == 1) continue;
      if (left == 1) stride = strides[old];
      if (strides[old] != stride * left) return std::nullopt;
      left *= dims[old];
    }
    view.strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return view;
}

Constant gathered(const Constant& constant, const View& view) {
  if (view.dims.count() == constant.count() && view.hasLayoutOf(View::plain(view.dims))) {
    Constant same = constant;
    same.dims = view.dims;
    return same;
  }
  Constant result = Constant::toCompute(constant.type, view.dims);
  if (result.count() == 0) return result;
  const Tensor to{result.data(), result.type, view.dims, View::plain(view.dims).strides};
  Tensor from{constant.data(), constant.type, view.dims, view.strides};
  from.data = from.at(view.offset);
  copy(std::array{to, from}, {});
  return result;
}

}  // namespace graft::engine::cpu
