#pragma once

#include <string>

#include "support/tensor.h"

namespace graft::verify {

struct Difference {
  /// Empty if the tensors agree. Otherwise these say what each has where they differ most.
  std::string found;
  std::string expected;
  double largest = 0;
  /// Set by compareLoosely(): the largest difference as a fraction of its channel's range.
  double relative = 0;
};

/// Integers must be equal. Floats may differ by what another order of summation explains:
/// docs/verification.md gives the bounds. NaN agrees with NaN only.
Difference compareTensors(const Tensor& actual, const Tensor& expected);

/// The default for a model in float16 against one in float32.
inline constexpr double kHalfTolerance = 0.02;

/// Floats of any type may differ by the fraction `tolerance` of the largest value in their channel,
/// since pixels and scores share tensors.
Difference compareLoosely(const Tensor& actual, const Tensor& expected, double tolerance);

/// For a CPU engine, whose sums have another order and form: the tensors must agree as for
/// compareTensors(), or within 1e-4 of the range. `noise` widens that for a model which itself
/// moves by that fraction when only its roundings change.
Difference compareReordered(const Tensor& actual, const Tensor& expected, double noise = 0);

}  // namespace graft::verify
