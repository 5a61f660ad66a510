#include "detect/tail.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "detect/candidate_graph.h"
#include "detect/grid.h"
#include "passes/opset.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::floatAttribute;
using graph::intAttribute;
using graph::stringAttribute;
using graph::Value;
using Values = std::vector<Value*>;

Values outputsOf(const graph::Node& node) { return {node.outputs().begin(), node.outputs().end()}; }

Values fusedTail(Builder& build, Value* tensor, Value* grid, const Head& head,
                 const NmsPlan& plan) {
  Values inputs = {head.type == ElementType::kDouble ? build.cast(tensor, ElementType::kFloat)
                                                     : tensor};
  if (grid != nullptr) inputs.push_back(grid);
  return outputsOf(
      build.rewriter().add({.op = "DetectionNMS",
                            .inputs = inputs,
                            .attributes = {intAttribute("format_version", 1),
                                           intAttribute("channels_first", head.channelsFirst),
                                           intAttribute("objectness", head.kind->objectness),
                                           floatAttribute("score_threshold", plan.confidence),
                                           floatAttribute("iou_threshold", plan.iou),
                                           intAttribute("max_detections", plan.maxDetections),
                                           intAttribute("top_k", plan.topK),
                                           intAttribute("class_agnostic", plan.agnostic),
                                           intAttribute("multi_label", plan.multiLabel)},
                            .domain = "ai.graft"}));
}

// NonMaxSuppression lists (image, class, box) for the whole batch. Writing the scores of that list
// into zeros gives each image its survivors in a tensor of fixed shape, where TopK ranks them.
// Classes stay apart as classes: shifting their boxes apart would round the coordinates.
Values onnxTail(Builder& build, CandidateGraph candidates, const NmsPlan& plan) {
  CandidateGraph groups = candidates;
  if (plan.agnostic) groups.classes = 1;
  Value* selected =
      build.op("NonMaxSuppression", {candidates.boxes, scoresByClass(build, groups, true),
                                     build.ints({plan.maxDetections}),
                                     build.constant(Tensor::of<float>({1}, {plan.iou})),
                                     build.constant(Tensor::of<float>({1}, {plan.confidence}))});
  const Shape columns = candidates.labels != nullptr ? Shape{0, 2} : Shape{0, 2, 1};
  Value* where = build.op("Gather", {selected, build.ints(columns)}, {intAttribute("axis", 1)});
  candidates.scores =
      build.op("ScatterND", {build.filled(build.op("Shape", {candidates.scores}), 0), where,
                             build.op("GatherND", {candidates.scores, where})});

  const CandidateGraph best = takeBest(build, candidates, plan.maxDetections);
  Value* scores = build.unsqueeze(best.scores, 2);
  Value* labels = build.unsqueeze(build.cast(best.labels, ElementType::kFloat), 2);
  Value* zero = build.floatScalar(0);
  Value* rows = build.op("Where", {build.op("Greater", {scores, zero}),
                                   build.concat({best.boxes, scores, labels}, 2), zero});
  if (best.count == plan.maxDetections) return {rows};
  Value* padding =
      build.filled(build.concat({build.dim(rows, 0), build.ints({plan.maxDetections, 6})}, 0), 0);
  return {build.slice(build.concat({rows, padding}, 1), 1, 0, plan.maxDetections)};
}

Values addPlugin(Builder& build, const char* op, Values inputs,
                 std::vector<graph::Attribute> attributes) {
  attributes.push_back(stringAttribute("plugin_version", "1"));
  attributes.push_back(stringAttribute("plugin_namespace", ""));
  return outputsOf(build.rewriter().add({op, std::move(inputs), std::move(attributes), 4, "TRT"}));
}

// The plugin compares with >=. A GPU may read a subnormal threshold as 0.
float justAbove(float threshold) {
  return std::max(std::nextafter(threshold, 2.0F), std::numeric_limits<float>::min());
}

Values efficientTail(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  std::vector<graph::Attribute> attributes = {
      floatAttribute("score_threshold", justAbove(plan.confidence)),
      floatAttribute("iou_threshold", justAbove(plan.iou)),
      intAttribute("max_output_boxes", plan.maxDetections),
      intAttribute("background_class", -1),
      intAttribute("score_activation", 0),
      intAttribute("box_coding", 0),
      intAttribute("class_agnostic",
                   plan.agnostic)};  // if absent, TensorRT uses that of the last node
  return addPlugin(build, "EfficientNMS_TRT",
                   {candidates.boxes, scoresByClass(build, candidates, false)},
                   std::move(attributes));
}

Values batchedTail(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  const int64_t perClass = candidates.count == kDynamic
                               ? kBatchedPerClass
                               : std::clamp(candidates.count, plan.maxDetections, kBatchedPerClass);
  // isNormalized only turns off the "+1 pixel" IoU; clipBoxes would clamp pixels to [0,1].
  return addPlugin(
      build, "BatchedNMSDynamic_TRT",
      {build.unsqueeze(candidates.boxes, 2), scoresByClass(build, candidates, false)},
      {intAttribute("shareLocation", 1), intAttribute("backgroundLabelId", -1),
       intAttribute("numClasses", candidates.classes), intAttribute("topK", perClass),
       intAttribute("keepTopK", plan.maxDetections),
       floatAttribute("scoreThreshold", plan.confidence), floatAttribute("iouThreshold", plan.iou),
       intAttribute("isNormalized", 1), intAttribute("clipBoxes", 0)});
}

// The plugin has no agnostic mode and returns no indices. So it gets one class, with each
// candidate's rank as its score, and the ranks that come back find the true scores and classes.
Values agnosticBatchedTail(Builder& build, const CandidateGraph& sorted, NmsPlan plan) {
  constexpr float kSteps = 4096;  // a power of two above any rank keeps the arithmetic exact
  static_assert(kTensorRtTopK < kSteps);
  Value* zero = build.floatScalar(0);
  Value* steps = build.floatScalar(kSteps);
  Value* rank = build.cast(build.iota(build.dim(sorted.scores, 1)), ElementType::kFloat);
  CandidateGraph ranked = sorted;
  ranked.classes = 1;
  ranked.scores =
      build.op("Where", {build.op("Greater", {sorted.scores, zero}),
                         build.op("Div", {build.op("Sub", {steps, rank}), steps}), zero});
  plan.confidence = 0;
  Values outputs = batchedTail(build, ranked, plan);

  Value* real = build.op("Greater", {outputs[2], zero});
  Value* keptRank = build.op(
      "Where", {real, build.op("Sub", {steps, build.op("Mul", {outputs[2], steps})}), zero});
  Value* indices = build.cast(keptRank, ElementType::kInt64);
  Value* labels = build.cast(build.gatherElements(sorted.labels, indices, 1), ElementType::kFloat);
  outputs[2] = build.op("Where", {real, build.gatherElements(sorted.scores, indices, 1), zero});
  outputs[3] = build.op("Where", {real, labels, build.floatScalar(-1)});
  return outputs;
}

Values addNodes(Builder& build, Value* tensor, Value* grid, const Head& head, const NmsPlan& plan) {
  if (plan.form == NmsForm::kFused) return fusedTail(build, tensor, grid, head, plan);
  const CandidateGraph candidates = addCandidates(build, tensor, grid, head, plan);
  if (plan.form == NmsForm::kOnnx) return onnxTail(build, candidates, plan);
  if (plan.form == NmsForm::kTrtEfficient) return efficientTail(build, candidates, plan);
  return plan.agnostic ? agnosticBatchedTail(build, candidates, plan)
                       : batchedTail(build, candidates, plan);
}

std::vector<onnx::TypeProto> outputTypes(const graph::Model& model, const passes::Inputs& inputs,
                                         const NmsPlan& plan) {
  using enum ElementType;
  const int64_t rows = plan.maxDetections;
  std::vector<onnx::TypeProto> types = {graph::tensorType(kFloat, {kDynamic, rows, 6})};
  if (outputNames(plan.form).size() > 1) {
    types = {
        graph::tensorType(kInt32, {kDynamic, 1}), graph::tensorType(kFloat, {kDynamic, rows, 4}),
        graph::tensorType(kFloat, {kDynamic, rows}),
        graph::tensorType(plan.form == NmsForm::kTrtEfficient ? kInt32 : kFloat, {kDynamic, rows})};
  }
  // The batch dimension is declared as the input declares it.
  const auto batched = std::ranges::find_if(inputs.all(), &passes::Input::batched);
  for (const graph::Declaration* feed : model.graph().feeds()) {
    if (batched == inputs.all().end() || feed->value->name() != batched->name) continue;
    for (onnx::TypeProto& type : types) {
      *type.mutable_tensor_type()->mutable_shape()->mutable_dim(0) =
          feed->proto.type().tensor_type().shape().dim(0);
    }
  }
  return types;
}

}  // namespace

void addNmsTail(graph::Model& model, const passes::Inputs& inputs, const Head& head,
                const NmsPlan& plan) {
  const bool needsStandardOps =
      plan.form != NmsForm::kFused || (head.kind->gridCoded && head.boxes == kDynamic);
  if (needsStandardOps && model.opset() < kTailOpset) passes::changeOpset(model, kTailOpset);

  graph::Rewriter rewriter(model, "graft/nms/");
  Builder build(rewriter);
  Value* tensor = model.graph().find(head.tensor);
  if (tensor == nullptr) {
    throw badInput("the head '{}' did not survive the other changes", head.tensor);
  }
  Value* grid = head.kind->gridCoded ? addGrid(build, head, inputs) : nullptr;
  const Values outputs = addNodes(build, tensor, grid, head, plan);

  rewriter.clearOutputs();
  const std::vector<std::string> names = outputNames(plan.form);
  const std::vector<onnx::TypeProto> types = outputTypes(model, inputs, plan);
  for (size_t i = 0; i < outputs.size(); ++i) rewriter.addOutput(*outputs[i], names[i], types[i]);
  rewriter.finish();
}

}  // namespace graft::detect
