#include "detect/nms_plan.h"

#include <algorithm>
#include <array>

namespace graft {
namespace {

constexpr std::array<std::string_view, 4> kFormNames = {"onnx", "fused", "trt-efficient",
                                                        "trt-batched"};

}  // namespace

std::string_view nameOf(NmsForm form) { return kFormNames.at(static_cast<size_t>(form)); }

NmsForm nmsFormNamed(std::string_view name) {
  const auto* found = std::ranges::find(kFormNames, name);
  if (found == kFormNames.end()) {
    throw badInput("there is no NMS form named '{}'", name)
        .expected(fmt::format("{}", fmt::join(kFormNames, ", ")));
  }
  return static_cast<NmsForm>(found - kFormNames.begin());
}

namespace detect {
namespace {

constexpr int64_t kMaxDetections = int64_t{1} << 20;

template <class T>
void requireRange(const char* option, T value, T low, T high) {
  if (!(value >= low && value <= high)) {
    throw badInput("{} is {}", option, value).expected(fmt::format("{} to {}", low, high));
  }
}

void applyPluginLimits(NmsPlan& plan, Warnings& warnings) {
  const auto limitPerImage = [&](int64_t limit) {
    if (plan.topK > limit) {
      warnings.push_back(fmt::format(
          "this form takes only the best {} candidates of an image, not {}", limit, plan.topK));
    }
    plan.perImage = plan.topK == 0 ? limit : std::min(plan.topK, limit);
  };
  if (plan.form == NmsForm::kTrtEfficient) {
    limitPerImage(kEfficientPerImage);
    if (plan.topK >= kEfficientPerImage) plan.topK = 0;  // the plugin does it
    if (plan.confidence < 0.007F) {
      warnings.emplace_back(
          "below --conf 0.007, TensorRT's own EfficientNMS_TRT can return rejected boxes, with a "
          "score of -32768");
    }
  } else if (plan.agnostic) {
    limitPerImage(kTensorRtTopK);
    plan.topK = plan.perImage;
  } else {
    plan.perClass = kBatchedPerClass;
  }
  if (plan.form == NmsForm::kTrtBatched) {
    requireRange<int64_t>("--max-det", plan.maxDetections, 1, kBatchedPerClass);
  }
  if (plan.topK > kTensorRtTopK) {
    warnings.push_back(
        fmt::format("TensorRT refuses a TopK node above {}, so with this --top-k the model may run "
                    "in ONNX Runtime only",
                    kTensorRtTopK));
  }
}

}  // namespace

NmsPlan planNms(const NmsOptions& options, Warnings& warnings) {
  requireRange("--conf", options.confidence, 0.0F, 1.0F);
  requireRange("--iou", options.iou, 0.0F, 1.0F);
  requireRange<int64_t>("--max-det", options.maxDetections, 1, kMaxDetections);
  requireRange<int64_t>("--top-k", options.topK, 0, INT32_MAX);

  NmsPlan plan{options, options.topK};
  // No IoU is above 1. Below that, a box suppresses itself under all classes but its best.
  if (plan.iou == 1) plan.agnostic = false;
  if (plan.agnostic && plan.topK == 0) plan.multiLabel = false;
  if (plan.form == NmsForm::kTrtEfficient || plan.form == NmsForm::kTrtBatched) {
    applyPluginLimits(plan, warnings);
  }
  return plan;
}

std::vector<std::string> outputNames(NmsForm form) {
  switch (form) {
    case NmsForm::kTrtEfficient:
      return {"num_dets", "det_boxes", "det_scores", "det_classes"};
    case NmsForm::kTrtBatched:
      return {"num_detections", "nmsed_boxes", "nmsed_scores", "nmsed_classes"};
    default:
      return {"detections"};
  }
}

}  // namespace detect
}  // namespace graft
