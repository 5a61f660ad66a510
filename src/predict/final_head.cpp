#include "predict/final_head.h"

#include "detect/dense_head.h"
#include "detect/plugins/wiring.h"
#include "detect/tail.h"
#include "detect/threshold.h"
#include "passes/engines.h"
#include "support/text.h"

namespace graft::predict {
namespace {

detect::Head withFusedNms(load::LoadedModel& loaded, detect::Head dense, detect::NmsRules rules,
                          Warnings& warnings) {
  rules.form = NmsForm::kFused;
  if (dense.kind->needsNoNms) rules.iou = 1;
  // Such a query is reported under each class that scores well enough.
  if (dense.kind->needsNoNms && dense.logits && !dense.kind->classesCompete) {
    rules.multiLabel = true;
  }
  const detect::NmsPlan plan = detect::planNms(rules, dense.extras, warnings);
  detect::exposeHead(loaded.model, loaded.inputs(), dense);
  return detect::addNmsTail(loaded.model, loaded.inputs(), dense, plan);
}

// An engine may have taken the first steps of Graft's NMS, and the head with them.
void exposeStoredHead(load::LoadedModel& loaded) {
  if (detect::showsStoredHead(loaded.model, loaded.settings) ||
      passes::findEngines(loaded.model).empty()) {
    return;
  }
  const std::vector<std::string_view> parts = splitAt(loaded.settings.head.tensors, ',');
  onnx::ModelProto proto = loaded.model.release();
  passes::exposeInEngines(*proto.mutable_graph(),
                          std::vector<std::string>(parts.begin(), parts.end()));
  passes::declareEngineOutputs(*proto.mutable_graph());
  loaded.model = graph::Model(std::move(proto));
}

// The head that Graft's own NMS reads, if the model still has it as it was.
std::optional<detect::Head> storedHead(load::LoadedModel& loaded) try {
  if (loaded.settings.embedsPreprocess()) return std::nullopt;  // more follows that NMS
  exposeStoredHead(loaded);
  loaded.changed();
  if (!detect::showsStoredHead(loaded.model, loaded.settings)) return std::nullopt;
  Warnings ignored;
  const detect::Head head = loaded.findHead(loaded.settings.head, ignored);
  return head.classes == loaded.settings.classes ? std::optional(head) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// The head that an export's own NonMaxSuppression reads. The model is cut off there.
std::optional<detect::Head> exportedHead(load::LoadedModel& loaded) {
  const graph::Node* nms = detect::findNms(loaded.model);
  if (nms == nullptr || !detect::isStandardNms(*nms) || loaded.settings.embedsPreprocess()) {
    return std::nullopt;
  }
  const std::optional<detect::DenseHead> dense =
      detect::findDenseHead(loaded.model, loaded.measurement().shapes);
  if (!dense) return std::nullopt;
  detect::cutAfter(loaded.model, dense->values);
  loaded.changed();
  detect::HeadRequest request = loaded.settings.head;
  request.kind = dense->kind->name;
  request.tensors = dense->values[0];
  Warnings ignored;
  return loaded.findHead(request, ignored);
}

// A lower threshold may let in more candidates than the file's NMS reads, so Graft's own makes way
// for the fused form, which has no cap.
detect::Head withConfidence(load::LoadedModel& loaded, const detect::Head& head, float confidence,
                            Warnings& warnings) {
  detect::NmsRules rules = loaded.settings.nms.value_or(detect::NmsRules{});
  const float stored = std::exchange(rules.confidence, confidence);
  if (loaded.settings.nms && rules.form != NmsForm::kFused && confidence < stored &&
      detect::reachesCaps(rules)) {
    if (const std::optional<detect::Head> dense = storedHead(loaded)) {
      return withFusedNms(loaded, *dense, rules, warnings);
    }
    // Outside TensorRT, the standard op has no cap.
    if (detect::isPlugin(rules.form) || head.isRotated()) {
      throw badInput(
          "--conf {} cannot apply: the model's NMS may drop candidates, and its head is hidden",
          confidence)
          .hint(fmt::format("convert the export again with --conf {}, or with --nms fused",
                            confidence));
    }
  }
  detect::lowerThresholds(loaded.model, head, confidence);
  return head;
}

detect::Head withRules(load::LoadedModel& loaded, const detect::Head& head, detect::NmsRules rules,
                       Warnings& warnings) {
  const std::optional<detect::NmsRules>& stored = loaded.settings.nms;
  if (const auto dense = stored ? storedHead(loaded) : exportedHead(loaded)) {
    if (stored && stored->iou == 1) rules.iou = 1;  // the network finds each object once
    return withFusedNms(loaded, *dense, rules, warnings);
  }
  if (detect::findNms(loaded.model) != nullptr) {
    warnings.push_back(fmt::format(
        "its NMS cannot be replaced: the score threshold is lowered to {}, but the IoU threshold "
        "and the limit on detections stay the model's",
        rules.confidence));
  }
  return withConfidence(loaded, head, rules.confidence, warnings);
}

}  // namespace

detect::Head makeFinal(load::LoadedModel& loaded, const detect::Head& found, const Options& options,
                       Warnings& warnings) {
  const detect::NmsRules usual = detect::resolve({.confidence = options.confidence});
  if (!found.isFinal()) return withFusedNms(loaded, found, options.nms.value_or(usual), warnings);
  if (found.extras.task == Task::kClassify || found.extras.task == Task::kSemantic) return found;
  if (options.nms) return withRules(loaded, found, *options.nms, warnings);
  return options.confidence ? withConfidence(loaded, found, *options.confidence, warnings) : found;
}

}  // namespace graft::predict
