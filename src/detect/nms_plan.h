// What the user's NMS options come to in one form, given its limits.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graft/nms.h"
#include "support/error.h"

namespace graft::detect {

/// The standard opset that every tail but the fused one needs.
inline constexpr int64_t kTailOpset = 11;

/// TensorRT's limits: on a TopK node, and on the candidates of its two plugins.
inline constexpr int64_t kTensorRtTopK = 3840;
inline constexpr int64_t kEfficientPerImage = 5000;
inline constexpr int64_t kBatchedPerClass = 4096;

struct NmsPlan : NmsOptions {
  /// Candidates beyond these are dropped, by topK or by the plugin; 0 for no limit.
  int64_t perImage = 0;
  int64_t perClass = 0;
};

/// Throws if an option is out of range.
NmsPlan planNms(const NmsOptions& options, Warnings& warnings);

/// The outputs of a model with this form: the rows alone, or count, boxes, scores and classes.
std::vector<std::string> outputNames(NmsForm form);

}  // namespace graft::detect
