#include "engine/cpu/kernels/tensor.h"

#include <cstdlib>
#include "support/portable.h"

namespace graft::engine::cpu {

int64_t bytesOf(ElementType type) {
  if (type == kFloat32 || type == ElementType::kInt32) return 4;
  if (type == kInt64) return 8;
  if (!isSupported(type)) fail("a tensor has the element type number ", static_cast<int>(type));
  return isReal(type) ? 2 : 1;
}

int64_t Dims::count() const {
  constexpr int64_t kLimit = int64_t{1} << 40;
  int64_t product = 1;
  for (const int64_t size : *this) {
    product = checkedProduct(product, std::max<int64_t>(size, 1)).value_or(INT64_MAX);
    if (size < 0 || product > kLimit) {
      fail("a tensor would have the shape ", shape());
    }
  }
  return std::ranges::count(*this, 0) > 0 ? 0 : product;
}

void Dims::refuse(int64_t axis) const {
  if (rank_ == kMaxAxes && axis == rank_) fail("a tensor has more than ", kMaxAxes, " axes");
  fail("there is no axis ", axis, " among ", rank_);
}

Dims orderOf(const Dims& dims, const Dims& strides) {
  Dims order;
  for (int64_t axis = 0; axis < dims.rank(); ++axis) order.append(axis);
  const auto key = [&](int64_t axis) {
    const bool idle = dims[axis] == 1 || strides[axis] == 0;
    return std::pair(idle ? INT64_MIN + (dims[axis] == 1 ? 0 : 1) : -std::abs(strides[axis]), axis);
  };
  for (int64_t* next = order.begin(); next != order.end(); ++next) {
    std::rotate(std::ranges::upper_bound(order.begin(), next, key(*next), {}, key), next, next + 1);
  }
  return order;
}

}  // namespace graft::engine::cpu
