// The op's maths, once for the CPU, CUDA and HIP: y = x * clamp(gate, 0, limit).
#pragma once

#include "graft/half.h"
#include "graft/op/device.h"

/// T is float or graft::Half. It is copied to the GPU, so it holds only numbers and pointers.
template <class T>
struct TemplateOpMaths {
  const T* x;
  const T* gate;
  T* y;
  float limit;

  GRAFT_HOST_DEVICE void operator()(int64_t i) const {
    const auto wide = static_cast<float>(gate[i]);
    const float positive = wide < 0 ? 0 : wide;
    y[i] = T(static_cast<float>(x[i]) * (positive > limit ? limit : positive));
  }
};
