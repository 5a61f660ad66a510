#pragma once

#include <string>

#include "support/tensor.h"

namespace graft::verify {

struct Difference {
  /// Empty if the tensors agree. Otherwise these say what each has where they differ most.
  std::string found;
  std::string expected;
  double largest = 0;
};

/// Integers must be equal. Floats may differ by what another order of summation explains:
/// docs/yolo.md gives the bounds. NaN agrees with NaN only.
Difference compareTensors(const Tensor& actual, const Tensor& expected);

}  // namespace graft::verify
