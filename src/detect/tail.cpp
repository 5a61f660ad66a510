#include "detect/tail.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "detect/boxes.h"
#include "detect/candidate_graph.h"
#include "detect/grid.h"
#include "detect/overflow.h"
#include "detect/plugins/wiring.h"
#include "passes/opset.h"
#include "support/text.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::floatAttribute;
using graph::intAttribute;
using graph::stringAttribute;
using graph::Value;
using ValueList = std::vector<Value*>;

ValueList outputsOf(const graph::Node& node) {
  return {node.outputs().begin(), node.outputs().end()};
}

ValueList fusedTail(Builder& build, Value* tensor, Value* grid, const Head& head,
                    const NmsPlan& plan) {
  if (head.type == ElementType::kDouble) tensor = build.cast(tensor, ElementType::kFloat);
  const ValueList inputs = grid != nullptr ? ValueList{tensor, grid} : ValueList{tensor};
  std::vector<graph::Attribute> attributes = {intAttribute("format_version", 1),
                                              intAttribute("channels_first", head.channelsFirst),
                                              intAttribute("objectness", head.kind->objectness),
                                              floatAttribute("score_threshold", plan.confidence),
                                              floatAttribute("iou_threshold", plan.iou),
                                              intAttribute("max_detections", plan.maxDetections),
                                              intAttribute("top_k", plan.topK),
                                              intAttribute("class_agnostic", plan.agnostic),
                                              intAttribute("multi_label", plan.multiLabel)};
  if (head.extras.count > 0) attributes.push_back(intAttribute("extras", head.extras.count));
  if (head.isRotated()) attributes.push_back(intAttribute("rotated", 1));
  return outputsOf(build.rewriter().add(
      {.op = "DetectionNMS", .inputs = inputs, .attributes = attributes, .domain = "ai.graft"}));
}

// NonMaxSuppression lists (image, class, box) for the whole batch. Writing the scores of that list
// into zeros gives each image its survivors in a tensor of fixed shape, where TopK ranks them.
// Classes stay apart as classes: shifting their boxes apart would round the coordinates.
Value* survivingScores(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  if (candidates.width == 5) {
    Value* valid =
        build.cast(build.less(build.floatScalar(0), candidates.scores), ElementType::kFloat);
    return build.mul(candidates.scores,
                     rotatedSurvivors(build, candidates.boxes, valid,
                                      plan.agnostic ? nullptr : candidates.labels, plan.iou));
  }
  CandidateGraph groups = candidates;
  if (plan.agnostic) groups.classes = 1;
  Value* selected =
      build.op("NonMaxSuppression", {candidates.boxes, scoresByClass(build, groups, true),
                                     build.ints({plan.maxDetections}),
                                     build.constant(Tensor::of<float>({1}, {plan.iou})),
                                     build.constant(Tensor::of<float>({1}, {plan.confidence}))});
  const Shape columns = candidates.labels != nullptr ? Shape{0, 2} : Shape{0, 2, 1};
  Value* where = build.gather(selected, build.ints(columns), 1);
  return build.op("ScatterND", {build.filled(build.op("Shape", {candidates.scores}), 0), where,
                                build.op("GatherND", {candidates.scores, where})});
}

ValueList addPlugin(Builder& build, const char* op, ValueList inputs,
                    std::vector<graph::Attribute> attributes) {
  attributes.push_back(stringAttribute("plugin_version", "1"));
  attributes.push_back(stringAttribute("plugin_namespace", ""));
  return outputsOf(build.rewriter().add({op, std::move(inputs), std::move(attributes), 4, "TRT"}));
}

// The plugin compares with >=. A GPU may read a subnormal threshold as 0.
float justAbove(float threshold) {
  return std::max(std::nextafter(threshold, 2.0F), std::numeric_limits<float>::min());
}

ValueList efficientTail(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  std::vector<graph::Attribute> attributes = {
      floatAttribute("score_threshold", justAbove(plan.confidence)),
      floatAttribute("iou_threshold", justAbove(plan.iou)),
      intAttribute("max_output_boxes", plan.maxDetections),
      intAttribute("background_class", -1),
      intAttribute("score_activation", 0),
      intAttribute("box_coding", candidates.width == 5),
      intAttribute("class_agnostic",
                   plan.agnostic)};  // if absent, TensorRT uses that of the last node
  return addPlugin(build, candidates.width == 5 ? "EfficientRotatedNMS_TRT" : "EfficientNMS_TRT",
                   {candidates.boxes, scoresByClass(build, candidates, false)},
                   std::move(attributes));
}

ValueList batchedTail(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  int64_t perClass = candidates.count;
  if (perClass == kDynamic) perClass = candidates.sortedUpTo;
  perClass =
      std::clamp(perClass > 0 ? perClass : kBatchedPerClass, plan.maxDetections, kBatchedPerClass);
  Value* boxes = candidates.boxes;
  Value* scores = scoresByClass(build, candidates, false);
  // The plugin reads topK entries of each class; with fewer boxes, it reads on into the next class.
  if (candidates.count < perClass) {
    Value* missing = build.ints({perClass - candidates.count});
    if (candidates.count == kDynamic) {  // at least one, since an empty tensor is less portable
      missing = build.sub(build.ints({perClass + 1}),
                          build.minimum(build.dim(boxes, 1), build.ints({perClass})));
    }
    boxes = build.concat({boxes, zeroRows(build, boxes, missing, {4})}, 1);
    scores = build.concat({scores, zeroRows(build, scores, missing, {candidates.classes})}, 1);
  }
  // isNormalized only turns off the "+1 pixel" IoU; clipBoxes would clamp pixels to [0,1].
  return addPlugin(
      build, "BatchedNMSDynamic_TRT", {build.unsqueeze(boxes, 2), scores},
      {intAttribute("shareLocation", 1), intAttribute("backgroundLabelId", -1),
       intAttribute("numClasses", candidates.classes), intAttribute("topK", perClass),
       intAttribute("keepTopK", plan.maxDetections),
       floatAttribute("scoreThreshold", plan.confidence), floatAttribute("iouThreshold", plan.iou),
       intAttribute("isNormalized", 1), intAttribute("clipBoxes", 0)});
}

ValueList pluginTail(Builder& build, const CandidateGraph& candidates, const NmsPlan& plan) {
  return plan.form == NmsForm::kTrtEfficient ? efficientTail(build, candidates, plan)
                                             : batchedTail(build, candidates, plan);
}

// At most `limit` candidates, best first.
CandidateGraph sortedBest(Builder& build, const CandidateGraph& all, int64_t limit) {
  return all.sortedUpTo > 0 && all.sortedUpTo <= limit ? all : takeBest(build, all, limit);
}

CandidateGraph keptByStandardOps(Builder& build, const CandidateGraph& all, const NmsPlan& plan) {
  CandidateGraph survivors = all.width == 5 ? sortedBest(build, all, kRotatedPerImage) : all;
  survivors.scores = survivingScores(build, survivors, plan);
  return takeBest(build, survivors, plan.maxDetections);
}

// A falling score for each of `count` ranks, and the rank of each score. A weakly typed TensorRT
// may run the plugin in float16, so the scores are the first integers that float16 holds: all up to
// 2048, every second up to 4096, and so on.
std::pair<Tensor, Tensor> rankCodes(int64_t count) {
  constexpr size_t kExactInHalf = 2048;
  std::vector<float> scores(count);
  std::vector<int64_t> ranks = {0};
  for (int64_t rank = count - 1; rank >= 0; --rank) {
    const size_t last = ranks.size() - 1;
    const size_t score = last + std::max<size_t>(1, 2 * std::bit_floor(last) / kExactInHalf);
    scores[rank] = static_cast<float>(score);
    ranks.resize(score + 1, rank);
  }
  return {Tensor::of<float>({count}, scores), Tensor::of<int64_t>({std::ssize(ranks)}, ranks)};
}

// The plugins return no indices, one has no agnostic mode, and one fails at low thresholds. So each
// candidate gets a score that stands for its rank, and those that come back find the candidates.
CandidateGraph keptByRank(Builder& build, const CandidateGraph& all, NmsPlan plan) {
  const CandidateGraph sorted =
      sortedBest(build, all, all.width == 5 ? kRotatedPerImage : kTensorRtTopK);
  const bool open = sorted.count == kDynamic;
  const auto [scoreOfRank, rankOfScore] = rankCodes(open ? sorted.sortedUpTo : sorted.count);
  Value* codes = build.constant(scoreOfRank);
  if (open) codes = build.slice(codes, 0, build.ints({0}), build.dim(sorted.scores, 1));
  Value* zero = build.floatScalar(0);
  CandidateGraph ranked = sorted;
  if (plan.agnostic) ranked.classes = 1;
  ranked.scores = build.where(build.less(zero, sorted.scores), codes, zero);
  plan.confidence = 0.5F;
  Value* returned = pluginTail(build, ranked, plan)[2];

  Value* real = build.less(zero, returned);
  Value* ranks = build.gather(build.constant(rankOfScore),
                              build.cast(build.where(real, returned, zero), ElementType::kInt64));
  CandidateGraph kept = takeAt(
      build, sorted, build.where(real, build.gatherElements(sorted.scores, ranks, 1), zero), ranks);
  kept.count = plan.maxDetections;
  return kept;
}

// The numbers of candidates at which the form's NMS may stop, on one device or another, and which
// this head can exceed. None if the plan accepts its caps.
std::vector<int64_t> capsToLift(const CandidateGraph& all, const NmsPlan& plan) {
  if (!plan.exhaustive) return {};
  std::vector<int64_t> caps = {kRotatedPerImage};
  if (all.width == 4) {
    caps = {isPlugin(plan.form) ? kTensorRtTopK : kEfficientPerImage};
    if (plan.form != NmsForm::kTrtBatched) caps.push_back(kSmallJetsonPerImage);
  }
  const int64_t maximum = all.total() != kDynamic ? all.total() : all.sortedUpTo;
  std::erase_if(caps, [&](int64_t cap) { return maximum > 0 && maximum <= cap; });
  return caps;
}

// The survivors of NMS, best first, with their places in the head.
CandidateGraph keptOf(Builder& build, CandidateGraph all, const NmsPlan& plan) {
  Value* places = std::exchange(all.indices, nullptr);
  CandidateGraph kept =
      isPlugin(plan.form) ? keptByRank(build, all, plan) : keptByStandardOps(build, all, plan);
  if (const std::vector<int64_t> caps = capsToLift(all, plan); !caps.empty()) {
    kept = completeAfterOverflow(build, all, kept, plan, caps);
  }
  if (places != nullptr) kept.indices = build.gatherElements(places, kept.indices, 1);
  return kept;
}

// The number of true values with which each row starts, as int32 [B,1]. It is the place of the one
// step down: TensorRT 8.6 adds only floats, and float16 cannot count beyond 2048.
Value* countLeading(Builder& build, Value* flags) {
  Value* ones = build.cast(flags, ElementType::kFloat);
  Value* zero = zeroRows(build, ones, build.ints({1}), {});
  Value* steps =
      build.sub(build.concat({build.plus(zero, 1), ones}, 1), build.concat({ones, zero}, 1));
  return build.cast(
      build.op("ArgMax", {steps}, {intAttribute("axis", 1), intAttribute("keepdims", 1)}),
      ElementType::kInt32);
}

// These survivors as the form's plugin would return them, and their extras.
ValueList asPluginOutputs(Builder& build, const CandidateGraph& kept, Value* tensor,
                          const Head& head, NmsForm form) {
  using enum ElementType;
  const bool efficient = form == NmsForm::kTrtEfficient;
  Value* zero = build.floatScalar(0);
  Value* real = build.less(zero, kept.scores);
  Value* realRows = build.unsqueeze(real, 2);
  Value* boxes = kept.boxes;
  if (head.isRotated()) {
    boxes = build.concat({centresToCorners(build, boxes), build.slice(boxes, 2, 4, 5)}, 2);
  }
  ValueList outputs = {
      countLeading(build, real), build.where(realRows, boxes, zero), kept.scores,
      build.cast(build.where(real, kept.labels, build.intScalar(efficient ? 0 : -1)),
                 efficient ? kInt32 : kFloat)};
  if (head.extras.count > 0 && !head.isRotated()) {
    outputs.push_back(build.where(realRows, gatherExtras(build, tensor, head, kept.indices), zero));
  }
  return outputs;
}

ValueList addNodes(Builder& build, Value* tensor, Value* grid, const Head& head,
                   const NmsPlan& plan) {
  if (plan.form == NmsForm::kFused) return fusedTail(build, tensor, grid, head, plan);
  if (plan.form == NmsForm::kOnnx) return {addStandardNms(build, tensor, grid, head, plan)};
  const CandidateGraph all = addCandidates(build, tensor, grid, head, plan);
  if (!plan.ranked && capsToLift(all, plan).empty()) return pluginTail(build, all, plan);
  return asPluginOutputs(build, keptOf(build, all, plan), tensor, head, plan.form);
}

std::vector<onnx::TypeProto> outputTypes(const graph::Model& model, const passes::Inputs& inputs,
                                         const Head& head, const NmsPlan& plan) {
  using enum ElementType;
  const int64_t rows = plan.maxDetections;
  const int64_t extras = head.extras.count;
  std::vector<onnx::TypeProto> types = {graph::tensorType(kFloat, {kDynamic, rows, 6 + extras})};
  if (isPlugin(plan.form)) {
    types = {
        graph::tensorType(kInt32, {kDynamic, 1}),
        graph::tensorType(kFloat, {kDynamic, rows, head.isRotated() ? 5 : 4}),
        graph::tensorType(kFloat, {kDynamic, rows}),
        graph::tensorType(plan.form == NmsForm::kTrtEfficient ? kInt32 : kFloat, {kDynamic, rows}),
        graph::tensorType(kFloat, {kDynamic, rows, extras})};
  }
  // The batch dimension is declared as the input declares it.
  const auto batched = std::ranges::find_if(inputs.all(), &passes::Input::batched);
  for (const graph::Declaration* feed : model.graph().feeds()) {
    if (batched == inputs.all().end() || feed->value->name() != batched->name) continue;
    for (onnx::TypeProto& type : types) {
      *type.mutable_tensor_type()->mutable_shape()->mutable_dim(0) =
          feed->proto.type().tensor_type().shape().dim(
              static_cast<int>(batched->batchAxis.value()));
    }
  }
  return types;
}

std::vector<std::string> headValues(const graph::Model& model, const Settings& settings) {
  const std::string& tensors = settings.head.tensors;
  if (model.graph().find(tensors) != nullptr) return {tensors};
  const std::vector<std::string_view> parts = splitAt(tensors, ',');
  return {parts.begin(), parts.end()};
}

}  // namespace

Value* addStandardNms(Builder& build, Value* tensor, Value* grid, const Head& head,
                      const NmsPlan& plan) {
  const CandidateGraph best = keptOf(build, addCandidates(build, tensor, grid, head, plan), plan);
  Value* scores = build.unsqueeze(best.scores, 2);
  ValueList columns = {best.width == 4 ? best.boxes : build.slice(best.boxes, 2, 0, 4), scores,
                       build.unsqueeze(build.cast(best.labels, ElementType::kFloat), 2)};
  if (head.extras.count > 0) columns.push_back(gatherExtras(build, tensor, head, best.indices));
  Value* zero = build.floatScalar(0);
  Value* rows = build.where(build.less(zero, scores), build.concat(columns, 2), zero);
  if (best.count == plan.maxDetections) return rows;
  Value* padding = zeroRows(build, rows, build.ints({plan.maxDetections}), {6 + head.extras.count});
  return build.slice(build.concat({rows, padding}, 1), 1, 0, plan.maxDetections);
}

Head addNmsTail(graph::Model& model, const passes::Inputs& inputs, const Head& head,
                const NmsPlan& plan, std::vector<std::string> names) {
  const bool needsStandardOps =
      plan.form != NmsForm::kFused || (head.kind->gridCoded && head.boxes == kDynamic);
  if (needsStandardOps && model.opset() < kTailOpset) passes::changeOpset(model, kTailOpset);

  graph::Rewriter rewriter(model, "graft/nms/");
  Builder build(rewriter);
  Value* tensor = model.graph().find(head.tensor);
  if (tensor == nullptr) {
    throw badInput("the head '{}' did not survive the other changes", head.tensor);
  }
  Value* grid = head.kind->gridCoded ? addGrid(build, head, head.strides, inputs) : nullptr;
  const ValueList outputs = addNodes(build, tensor, grid, head, plan);

  const graph::Declaration last = model.graph().outputs().back();
  rewriter.clearOutputs();
  if (names.size() != outputs.size()) names = outputNames(plan.form, outputs.size() == 5);
  const std::vector<onnx::TypeProto> types = outputTypes(model, inputs, head, plan);
  for (size_t i = 0; i < outputs.size(); ++i) rewriter.addOutput(*outputs[i], names[i], types[i]);
  if (!head.extras.prototypes.empty()) {
    rewriter.addOutput(*last.value, head.extras.prototypes, last.proto.type());
  }
  rewriter.finish();
  return {.kind = &headKindNamed(isPlugin(plan.form) ? "plugin" : "rows"),
          .sources = std::move(names),
          .classes = head.classes,
          .extras = head.extras};
}

std::optional<NmsRules> removeNmsTail(graph::Model& model, Settings& settings) {
  const graph::Node* nms = findNms(model);
  // The first files name no head.
  if (settings.head.tensors.empty() && nms != nullptr && nms->is("ai.graft", "DetectionNMS")) {
    settings.head.tensors = nms->input(0).name();
  }
  if (settings.head.tensors.empty() || (!settings.nms && nms == nullptr)) return std::nullopt;
  std::vector<std::string> names = headValues(model, settings);
  if (settings.head.task == Task::kSegment) {
    names.push_back(model.graph().outputs().back().value->name());
  }
  cutAfter(model, names);
  return std::exchange(settings.nms, std::nullopt).value_or(NmsRules{});
}

bool showsStoredHead(const graph::Model& model, const Settings& settings) {
  return !settings.head.tensors.empty() &&
         std::ranges::all_of(headValues(model, settings), [&](const std::string& name) {
           return model.graph().find(name) != nullptr;
         });
}

}  // namespace graft::detect
