#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace graft {

/// How NMS is written into a model. docs/yolo.md lists the outputs of each form.
enum class NmsForm : uint8_t {
  kOnnx,          ///< standard ops, for any runtime
  kFused,         ///< one op of ours, for ORT; the fastest
  kTrtEfficient,  ///< TensorRT's EfficientNMS_TRT
  kTrtBatched,    ///< TensorRT's BatchedNMSDynamic_TRT
};

/// "onnx", "fused", "trt-efficient" or "trt-batched".
std::string_view nameOf(NmsForm form);
/// Throws Error for any other name.
NmsForm nmsFormNamed(std::string_view name);

/// What is left unset is taken from the NMS that is replaced, if the model has one.
struct NmsOptions {
  NmsForm form = NmsForm::kFused;
  /// A detection scores above this; 0.25 by default.
  std::optional<float> confidence;
  /// A box is dropped if its IoU with a better one is above this; 0.45 by default.
  std::optional<float> iou;
  /// 300 by default.
  std::optional<int64_t> maxDetections;
  /// Only this many of an image's best candidates enter NMS; 0, the default, for all.
  std::optional<int64_t> topK;
  /// Boxes suppress those of other classes too.
  bool agnostic = false;
  /// A box is a candidate under every class that scores enough, not only its best.
  bool multiLabel = false;
};

}  // namespace graft
