// Whether two models compute the same. docs/verification.md says what that means.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graft/batch_axes.h"
#include "graft/error.h"
#include "graft/verification.h"

namespace graft {

struct VerifyOptions {
  /// Pictures or NumPy files to compare on. Generated inputs make up the number.
  std::vector<std::filesystem::path> samples;
  /// The difference that is allowed, as a fraction of each channel's range. By default it is that
  /// of rounding, or 0.02 if one model is in float16.
  std::optional<double> tolerance;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
  /// By the names of either model.
  BatchAxesOption batchAxes{};
  /// How pictures are prepared, as in ConvertOptions; empty for what the model says.
  std::string preprocess{};
};

struct VerifyReport {
  /// False too if the runs showed nothing.
  bool agree = true;
  /// If they do not: how their results differ, and the first node at which they do, if one is
  /// found.
  std::string difference;
  std::string node;
  std::vector<int64_t> batchSizes;
  /// The largest absolute difference in any compared tensor.
  double largestDifference = 0;
  /// Detections that both have, and those of only one that a near-tie explains.
  int64_t detections = 0;
  int64_t ties = 0;
  std::vector<std::string> unchecked;
  std::vector<OutputVerdict> outputs;
};

/// Throws Error if a model does not load, or the two take different inputs.
VerifyReport verifyModels(const std::filesystem::path& first, const std::filesystem::path& second,
                          const VerifyOptions& options = {});

}  // namespace graft
