#include "engine/cpu/kernels/loop_nest.h"

namespace graft::engine::cpu {
namespace {

void moveToLastButOne(Dims& numbers, int64_t axis) {
  std::rotate(numbers.begin() + axis, numbers.begin() + axis + 1, numbers.end() - 1);
}

}  // namespace

LoopNest::LoopNest(std::span<const Tensor> tensors) : count(tensors.size()) {
  const Dims& sizes = tensors[0].dims;
  for (const int64_t axis : orderOf(sizes, tensors[0].strides)) {
    if (sizes[axis] == 1) continue;
    bool joins = dims.rank() > 0;
    for (size_t t = 0; joins && t < count; ++t) {
      joins = strides[t][-1] == tensors[t].strides[axis] * sizes[axis];
    }
    if (!joins) dims.append(1);
    dims[-1] *= sizes[axis];
    for (size_t t = 0; t < count; ++t) {
      if (!joins) strides[t].append(0);
      strides[t][-1] = tensors[t].strides[axis];
    }
  }
  while (dims.rank() < 2) {
    dims.append(1);
    std::swap(dims[0], dims[-1]);
    for (size_t t = 0; t < count; ++t) {
      strides[t].append(1);
      std::swap(strides[t][0], strides[t][-1]);
    }
  }
  for (size_t t = 0; t < count; ++t) {
    data[t] = tensors[t].data;
    elementBytes[t] = bytesOf(tensors[t].type);
  }
}

void LoopNest::makeRows(int64_t axis) {
  moveToLastButOne(dims, axis);
  for (size_t t = 0; t < count; ++t) moveToLastButOne(strides[t], axis);
}

LoopNest::Pointers LoopNest::at(int64_t index, int64_t axis) const {
  Pointers pointers = data;
  for (; index > 0; index /= dims[axis]) {
    const int64_t place = index % dims[--axis];
    for (size_t t = 0; t < count; ++t) advance(pointers, t, place * strides[t][axis]);
  }
  return pointers;
}

}  // namespace graft::engine::cpu
