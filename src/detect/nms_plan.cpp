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

void applyLimits(NmsPlan& plan, const Extras& extras, Warnings& warnings) {
  const auto limitPerImage = [&](int64_t limit) {
    if (plan.topK > limit) {
      warnings.push_back(fmt::format(
          "this form takes only the best {} candidates of an image, not {}", limit, plan.topK));
    }
    plan.perImage = plan.topK == 0 ? limit : std::min(plan.topK, limit);
  };
  const bool rotated = extras.task == Task::kOriented;
  plan.ranked = isPlugin(plan.form) && !rotated &&
                (extras.count > 0 || (plan.form == NmsForm::kTrtBatched && plan.agnostic));
  if (plan.ranked || (rotated && plan.form == NmsForm::kOnnx)) {
    limitPerImage(rotated ? kRotatedPerImage : kTensorRtTopK);
    plan.topK = plan.perImage;
  } else if (plan.form == NmsForm::kTrtEfficient) {
    const int64_t limit = rotated ? kRotatedPerImage : kEfficientPerImage;
    limitPerImage(limit);
    if (plan.topK >= limit) plan.topK = 0;  // the plugin does it
    if (plan.confidence < 0.007F) {
      warnings.emplace_back(
          "below --conf 0.007, TensorRT's own EfficientNMS_TRT can return rejected boxes, with a "
          "score of -32768");
    }
  } else if (plan.form == NmsForm::kTrtBatched) {
    plan.perClass = kBatchedPerClass;
  }
  if (plan.form == NmsForm::kTrtBatched) {
    requireRange<int64_t>("--max-det", plan.maxDetections, 1, kBatchedPerClass);
  }
  if (isPlugin(plan.form) && plan.topK > kTensorRtTopK) {
    warnings.push_back(
        fmt::format("TensorRT refuses a TopK node above {}, so with this --top-k the model may run "
                    "in ONNX Runtime only",
                    kTensorRtTopK));
  }
}

}  // namespace

NmsRules resolve(const NmsOptions& options, const NmsRules& before) {
  const NmsRules rules{.form = options.form,
                       .confidence = options.confidence.value_or(before.confidence),
                       .iou = options.iou.value_or(before.iou),
                       .maxDetections = options.maxDetections.value_or(before.maxDetections),
                       .topK = options.topK.value_or(before.topK),
                       .agnostic = options.agnostic || before.agnostic,
                       .multiLabel = options.multiLabel || before.multiLabel};
  requireRange("--conf", rules.confidence, 0.0F, 1.0F);
  requireRange("--iou", rules.iou, 0.0F, 1.0F);
  requireRange<int64_t>("--max-det", rules.maxDetections, 1, kMaxDetections);
  requireRange<int64_t>("--top-k", rules.topK, 0, INT32_MAX);
  return rules;
}

NmsPlan planNms(const NmsRules& rules, const Extras& extras, Warnings& warnings) {
  if (extras.task == Task::kOriented && rules.form == NmsForm::kTrtBatched) {
    throw badInput("trt-batched cannot carry oriented boxes: its plugin knows no angles")
        .hint("use --nms onnx, fused or trt-efficient");
  }
  if (extras.task == Task::kOriented && rules.form == NmsForm::kTrtEfficient) {
    warnings.emplace_back(
        "oriented boxes use EfficientRotatedNMS_TRT, which TensorRT gets from the TensorRT-YOLO "
        "project and does not ship");
  }
  NmsPlan plan{rules, rules.topK};
  plan.asked = rules;
  // No IoU is above 1. Below that, a box suppresses itself under all classes but its best.
  if (plan.iou == 1) plan.agnostic = false;
  if (plan.agnostic && plan.topK == 0) plan.multiLabel = false;
  applyLimits(plan, extras, warnings);
  return plan;
}

std::vector<std::string> outputNames(NmsForm form, bool withExtras) {
  if (!isPlugin(form)) return {"detections"};
  const bool efficient = form == NmsForm::kTrtEfficient;
  const std::string prefix = efficient ? "det_" : "nmsed_";
  std::vector<std::string> names = {efficient ? "num_dets" : "num_detections", prefix + "boxes",
                                    prefix + "scores", prefix + "classes"};
  if (withExtras) names.push_back(prefix + "extras");
  return names;
}

}  // namespace detect
}  // namespace graft
