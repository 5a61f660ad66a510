// The output stage of int8 layers, which also serves QuantizeLinear, DequantizeLinear and Add: it
// scales, activates, adds a residual and rounds, in one pass through the registers.
#pragma once

#include <span>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Of int32 sums: real = sum * scale + offset. Of 8-bit numbers: real = (q - offset) * scale. Each
/// list has one number, or one for each column. Float32 has none.
struct Scaling {
  std::span<const float> scale;
  std::span<const float> offset;
  /// Whether the 8-bit numbers are int8.
  bool isSigned = false;

  bool isUniform() const { return scale.size() <= 1 && offset.size() <= 1; }
  Scaling ofColumn(int64_t column) const {
    const auto one = [&](std::span<const float> all) {
      return all.size() <= 1 ? all : all.subspan(column, 1);
    };
    return {one(scale), one(offset), isSigned};
  }
};

/// A matrix of float32, int32 or 8-bit numbers.
struct TypedRows {
  void* data = nullptr;
  /// In elements.
  int64_t stride = 0;
  ElementType type = kFloat32;

  static TypedRows of(const Tensor& matrix) {
    return {matrix.data, matrix.strides[0], matrix.type};
  }
  /// A null matrix stays null.
  TypedRows from(int64_t row, int64_t column) const {
    if (data == nullptr) return *this;
    const int64_t bytes = (row * stride + column) * (isByte(type) ? 1 : 4);
    return {static_cast<std::byte*>(data) + bytes, stride, type};
  }
};

struct OutputStage {
  Scaling source;
  Epilogue epilogue;
  Scaling residual;
  Scaling result;
  /// 256 entries that replace the rounded bytes; or none.
  std::span<const uint8_t> table;
};

/// Where a stage writes, and its residual, which may be null.
struct StageOutput {
  TypedRows to;
  TypedRows residual;

  StageOutput from(int64_t row, int64_t column) const {
    return {to.from(row, column), residual.from(row, column)};
  }
};

/// The matrices begin at the stage's column `first`. From sums, it may round a number that is
/// within 1e-4 of its size from a tie the other way. Otherwise it computes as ONNX's ops do.
void requantise(const OutputStage& stage, TypedRows from, const StageOutput& out, int64_t rows,
                int64_t first, int64_t length);

/// The usual case of that, without the table. Returns false, and does nothing, for any other.
bool roundSumsQuickly(const OutputStage& stage, TypedRows from, const StageOutput& out,
                      int64_t rows, int64_t first, int64_t length);

/// The tensors are the output, the input and perhaps a residual. All have the same sizes, and are
/// dense along the output's innermost axis. Lists go along `axis`; if that is the innermost, the
/// tensors are matrices.
void requantiseTensor(const OutputStage& stage, int64_t axis, std::span<const Tensor> tensors,
                      const Threads& threads);

}  // namespace graft::engine::cpu
