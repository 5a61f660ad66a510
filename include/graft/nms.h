#pragma once

#include <cstdint>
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

struct NmsOptions {
  NmsForm form = NmsForm::kFused;
  /// A detection scores above this.
  float confidence = 0.25F;
  /// A box is dropped if its IoU with a better one is above this.
  float iou = 0.45F;
  int64_t maxDetections = 300;
  /// Only this many of an image's best candidates enter NMS; 0 for all.
  int64_t topK = 0;
  /// Boxes suppress those of other classes too.
  bool agnostic = false;
  /// A box is a candidate under every class that scores enough, not only its best.
  bool multiLabel = false;
};

}  // namespace graft
