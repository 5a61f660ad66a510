// Measures the error of float16 or bfloat16 versions of one model.
//
// Each version is handed the original's choices: its TopK indices, its NMS survivors, its masks.
// Then a near-tie cannot reorder the rows, and all outputs can be compared place by place.
#pragma once

#include <string>
#include <vector>

#include "passes/measure.h"
#include "verify/difference.h"

namespace graft::verify {

class HalfCheck {
 public:
  /// Runs the original.
  HalfCheck(const graph::Model& original, const passes::Survey& survey,
            std::vector<runtime::Tensors> samples, double tolerance);

  struct Result : Difference {
    /// The tensor whose relative difference is the largest.
    std::string worst;
  };

  /// Its values have the original's names. Throws if it does not load or run.
  Result measure(graph::Model version, bool optimise, size_t samples = SIZE_MAX) const;

  double tolerance() const { return tolerance_; }

  /// Outputs that come from a plugin's choices, which cannot be handed over.
  const std::vector<std::string>& unchecked() const { return unchecked_; }

 private:
  std::vector<runtime::Tensors> samples_;
  std::vector<runtime::Tensors> expected_;
  std::vector<std::string> choices_;
  std::vector<std::string> compared_;
  std::vector<std::string> unchecked_;
  runtime::SessionOptions options_;
  double tolerance_;
};

}  // namespace graft::verify
