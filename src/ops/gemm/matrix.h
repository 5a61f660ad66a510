// Matrices whose rows are dense.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/common/maths.h"
#include "support/bfloat16.h"
#include "support/element_type.h"

namespace graft::ops {

inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineFloats = kLineBytes / sizeof(float);

/// The first of `items` that part `index` of `parts` even ones has.
inline int64_t firstOfPart(int64_t items, int64_t parts, int64_t index) {
  return items * index / parts;
}

template <class T>
struct Matrix {
  T* data = nullptr;
  /// In elements.
  int64_t stride = 0;

  /// A null matrix stays null.
  Matrix from(int64_t row, int64_t column) const {
    return {data == nullptr ? nullptr : data + row * stride + column, stride};
  }
};

using Rows = Matrix<float>;

/// An operand of a GEMM before it is packed: float32 or bfloat16, with any strides.
struct Operand {
  const void* data;
  ElementType type;
  int64_t rowStride;
  int64_t columnStride = 1;

  static Operand of(const float* data, int64_t rowStride, int64_t columnStride = 1) {
    return {data, ElementType::kFloat, rowStride, columnStride};
  }

  int64_t elementBytes() const { return type == ElementType::kFloat ? 4 : 2; }
  Operand from(int64_t row, int64_t column) const {
    const int64_t offset = (row * rowStride + column * columnStride) * elementBytes();
    return {static_cast<const std::byte*>(data) + offset, type, rowStride, columnStride};
  }
};

}  // namespace graft::ops
