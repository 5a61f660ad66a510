// Whether two tensors are the same. docs/verification.md gives the bounds.
#pragma once

#include <string>

#include "runtime/values.h"

namespace graft::verify {

/// The default for a model in a lower precision.
inline constexpr double kLowPrecisionTolerance = 0.02;

/// Floats agree if they are all within either bound. NaN agrees with NaN only, and integers must be
/// equal.
struct Bounds {
  /// What another order of summation explains.
  bool rounding = true;
  /// A fraction of the largest value in their channel, since pixels and scores share tensors.
  double ofRange = 0;
  /// How finely the values were computed. A difference within it counts under neither bound.
  double resolution = 0;
};

struct Difference {
  /// Empty if they agree. Otherwise these say what each has where they differ most.
  std::string found;
  std::string expected;
  /// The largest difference, and the largest as a fraction of its channel's range.
  double largest = 0;
  double relative = 0;
  /// The elements that are out of bounds, and all of them.
  int64_t mismatches = 0;
  int64_t count = 0;
  /// Their shapes or kinds differ, so no element was compared.
  bool otherShape = false;
  /// The reference amplifies a change in its inputs' last digit enough to explain it.
  bool amplified = false;

  bool agrees() const { return found.empty(); }
};

Difference compareTensors(const Tensor& actual, const Tensor& expected, Bounds bounds = {});
Difference compareParts(const runtime::Parts& actual, const runtime::Parts& expected,
                        Bounds bounds);

}  // namespace graft::verify
