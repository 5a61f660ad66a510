// What follows a layer's sums while they are still in the cache.
#pragma once

#include <cmath>
#include <cstdint>
#include <tuple>

#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {

struct Bounds {
  float low = -INFINITY;
  float high = INFINITY;

  bool isOpen() const { return low == -INFINITY && high == INFINITY; }
};

struct Activation {
  enum class Kind : uint8_t {
    kLine,       ///< alpha * x + beta, within the bounds
    kGatedLine,  ///< x times that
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
    kCount,
  };

  Kind kind = Kind::kLine;
  float alpha = 1;
  float beta = 0;
  Bounds bounds;

  bool isAffine() const { return kind == Kind::kLine && bounds.isOpen(); }
  bool isClamp() const { return kind == Kind::kLine && alpha == 1 && beta == 0; }
  bool isIdentity() const { return isAffine() && isClamp(); }
};

/// ReLU and its kin; or hard swish and its kin, scaled and shifted.
struct Quick {
  enum class Kind : uint8_t { kNone, kClamp, kGate };

  Kind kind = Kind::kNone;
  Bounds bounds;
  float alpha = 1;
  float beta = 0;
  float scale = 1;
  float shift = 0;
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

  /// The part that a kernel applies itself, in its registers, and the rest, which is for finish().
  std::pair<Quick, Epilogue> split() const {
    const Activation& a = activation;
    if (residual == Residual::kBefore) return {{}, *this};
    if (a.kind == Activation::Kind::kGatedLine) {
      return {{Quick::Kind::kGate, a.bounds, a.alpha, a.beta, scale, shift},
              {.residual = residual}};
    }
    if (!a.isClamp() || a.isIdentity()) return {{}, *this};
    return {{Quick::Kind::kClamp, a.bounds}, {{}, scale, shift, residual}};
  }
};

/// `from` may be `to`.
void finish(const Epilogue& epilogue, Rows from, Rows residual, Rows to, int64_t rows,
            int64_t length);

/// Where a layer writes: a row for each pixel.
struct Destination {
  Destination(Rows output, Rows added, const Epilogue& epilogue)
      : rows(output), residual(added), whole(epilogue) {
    std::tie(quick, rest) = epilogue.split();
  }

  /// For a kernel that adds a residual itself, if that comes before the activation. The result is
  /// the residual, and may be absent.
  Rows takeEarlyResidual() {
    if (whole.residual != Epilogue::Residual::kBefore) return {};
    whole = whole.withoutResidual();
    std::tie(quick, rest) = whole.split();
    return std::exchange(residual, {});
  }

  /// Applies the rest to `count` rows that the kernel has written, which are `step` apart.
  void complete(int64_t row, int64_t count, int64_t column, int64_t length,
                int64_t step = 1) const {
    const auto block = [&](Rows all) {
      return Rows{all.from(row, column).data, all.stride * step};
    };
    finish(rest, block(rows), block(residual), block(rows), count, length);
  }

  Rows rows;
  Rows residual;
  Epilogue whole;
  /// Its two parts.
  Quick quick;
  Epilogue rest;
};

}  // namespace graft::engine::cpu
