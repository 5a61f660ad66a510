// The epilogue of a layer: its activation and its residual, applied while the output is in cache.
#pragma once

#include <cmath>
#include <cstdint>
#include <tuple>

#include "engine/cpu/kernels/tensor.h"
#include "ops/gemm/gemm.h"

namespace graft::engine::cpu {

using ops::Bounds;
using ops::FusedActivation;

struct Activation {
  enum class Kind : uint8_t {
    kLinear,     ///< alpha * x + beta, within the bounds
    kHardSwish,  ///< x times that
    kLeaky,
    kElu,
    kSigmoid,
    kSilu,
    kSwish,       ///< x * sigmoid(alpha * x)
    kCubicSwish,  ///< x * sigmoid(alpha * x + beta * x^3)
    kTanh,
    kErf,
    kGelu,
    kSoftplus,
    kMish,
    kExp,
    kSqrt,
    kAbs,
    kReciprocal,
    kSquare,
    kCube,
    kLog,
    kSin,
    kCos,
    kCount,
  };

  Kind kind = Kind::kLinear;
  float alpha = 1;
  float beta = 0;
  Bounds bounds;

  bool isAffine() const { return kind == Kind::kLinear && bounds.isOpen(); }
  bool isClamp() const { return kind == Kind::kLinear && alpha == 1 && beta == 0; }
  bool isIdentity() const { return isAffine() && isClamp(); }
};

/// scale * activation(x) + shift, with a residual added before or after all that.
struct Epilogue {
  enum class Residual : uint8_t { kNone, kBefore, kAfter };

  Activation activation;
  float scale = 1;
  float shift = 0;
  Residual residual = Residual::kNone;

  bool isScaled() const { return scale != 1 || shift != 0; }
  bool isIdentity() const {
    return activation.isIdentity() && !isScaled() && residual == Residual::kNone;
  }

  Epilogue withoutResidual() const { return {activation, scale, shift}; }

  /// The part that a microkernel applies in registers, and the rest, which is for applyEpilogue().
  std::pair<FusedActivation, Epilogue> split() const {
    const Activation& a = activation;
    if (residual == Residual::kBefore) return {{}, *this};
    if (a.kind == Activation::Kind::kHardSwish) {
      return {{FusedActivation::Kind::kHardSwish, a.bounds, a.alpha, a.beta, scale, shift},
              {.residual = residual}};
    }
    if (!a.isClamp() || a.isIdentity()) return {{}, *this};
    return {{FusedActivation::Kind::kClamp, a.bounds}, {{}, scale, shift, residual}};
  }
};

/// `from` may be `to`.
void applyEpilogue(const Epilogue& epilogue, Rows from, Rows residual, Rows to, int64_t rows,
                   int64_t length);

/// Where a layer writes: a row for each pixel.
struct Destination {
  Destination(Rows output, Rows added, const Epilogue& epilogue)
      : rows(output), residual(added), whole(epilogue) {
    std::tie(fused, rest) = epilogue.split();
  }

  /// `output` is a matrix of float32, or of bfloat16 for a kernel that can write that.
  Destination(const Tensor& output, Rows added, const Epilogue& epilogue)
      : Destination(output.type == kBf16 ? Rows() : rowsOf(output), added, epilogue) {
    if (output.type == kBf16) rounded = rowsOf<BFloat16>(output);
  }

  /// For a kernel that can add a residual before the activation. Returns that residual, or null.
  Rows takeEarlyResidual() {
    if (whole.residual != Epilogue::Residual::kBefore) return {};
    whole = whole.withoutResidual();
    std::tie(fused, rest) = whole.split();
    return std::exchange(residual, {});
  }

  /// Applies the rest to `count` rows that the kernel has written, which are `step` apart.
  void complete(int64_t row, int64_t count, int64_t column, int64_t length,
                int64_t step = 1) const {
    const auto block = [&](Rows all) {
      return Rows{all.from(row, column).data, all.stride * step};
    };
    applyEpilogue(rest, block(rows), block(residual), block(rows), count, length);
  }

  /// Applies `epilogue` to sums that are held elsewhere, and stores them. It may overwrite them.
  void store(const Epilogue& epilogue, Rows sums, int64_t row, int64_t count, int64_t column,
             int64_t length) const {
    const bool rounds = rounded.data != nullptr;
    applyEpilogue(epilogue, sums, residual.from(row, column),
                  rounds ? sums : rows.from(row, column), count, length);
    if (rounds) {
      toBf16(ops::Operand::of(sums.data, sums.stride), rounded.from(row, column), count, length);
    }
  }

  /// One of these two is null.
  Rows rows;
  Matrix<BFloat16> rounded;
  Rows residual;
  Epilogue whole;
  /// The two parts of `whole`.
  FusedActivation fused;
  Epilogue rest;
};

}  // namespace graft::engine::cpu
