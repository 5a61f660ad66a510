// What the user's NMS options come to in one form, given its limits.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "detect/head.h"
#include "graft/nms.h"
#include "support/error.h"

namespace graft::detect {

/// The standard opset that every tail but the fused one needs.
inline constexpr int64_t kTailOpset = 11;

/// TensorRT's limits: on a TopK node, and on the candidates of its plugins.
inline constexpr int64_t kTensorRtTopK = 3840;
inline constexpr int64_t kEfficientPerImage = 5000;
inline constexpr int64_t kRotatedPerImage = 2000;
inline constexpr int64_t kBatchedPerClass = 4096;

/// NmsOptions with nothing left unset.
struct NmsRules {
  NmsForm form = NmsForm::kFused;
  float confidence = 0.25F;
  float iou = 0.45F;
  int64_t maxDetections = 300;
  int64_t topK = 0;
  bool agnostic = false;
  bool multiLabel = false;
};

/// Takes what `options` leaves unset from `before`. Throws if an option is out of range.
NmsRules resolve(const NmsOptions& options, const NmsRules& before = {});

struct NmsPlan : NmsRules {
  /// Candidates beyond these are dropped, by topK or by the plugin; 0 for no limit.
  int64_t perImage = 0;
  int64_t perClass = 0;
  /// The plugin gets ranks in place of scores, so that its results lead back to the candidates.
  bool ranked = false;
  /// The rules before any limit was applied.
  NmsRules asked;
};

/// Throws if the form cannot carry these extras.
NmsPlan planNms(const NmsRules& rules, const Extras& extras, Warnings& warnings);

inline bool isPlugin(NmsForm form) {
  return form == NmsForm::kTrtEfficient || form == NmsForm::kTrtBatched;
}

/// The outputs of a model with this form: the rows alone, or count, boxes, scores and classes, and
/// perhaps extras.
std::vector<std::string> outputNames(NmsForm form, bool withExtras);

}  // namespace graft::detect
