#include "detect/plugins/lower.h"

#include <cfloat>
#include <cmath>
#include <random>

#include "detect/audit.h"
#include "detect/boxes.h"
#include "detect/candidate_graph.h"
#include "detect/plugins/plugin.h"
#include "detect/tail.h"
#include "passes/opset.h"
#include "passes/substitute/exact_nms.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Node;
using graph::Value;
using ValueList = std::vector<Value*>;
using Type = Plugin::Type;
using enum ElementType;

bool isFused(const Node& node) { return node.is("ai.graft", "DetectionNMS"); }

bool isMmdeploy(const Node& node) { return node.is("mmdeploy", "TRTBatchedNMS"); }

// MMDeploy's plugin chooses as NVIDIA's does, and only its outputs are others.
std::optional<Plugin> readAnyPlugin(Node& node) {
  if (!isMmdeploy(node)) return readPlugin(node);
  return Plugin{.node = &node,
                .type = Type::kBatched,
                .rules = {.form = NmsForm::kTrtBatched,
                          .confidence = node.floatAttribute("score_threshold", 0),
                          .iou = node.floatAttribute("iou_threshold", 0),
                          .maxDetections = node.intAttribute("keep_topk", 0),
                          .multiLabel = true},
                .perClass = node.intAttribute("topk", 0),
                .background = node.intAttribute("background_label_id", 0),
                .clips = node.intAttribute("clip_boxes", 1) != 0};
}

Head headOf(const Node& node, const graph::ShapeTable& shapes) {
  const bool objectness = node.intAttribute("objectness", 0) != 0;
  const char* plain = objectness ? "yolov5" : "centres";
  const ElementType type = shapes.at(node.input(0)).type;
  Head head{
      .kind = &headKindNamed(objectness && node.optionalInput(1) != nullptr ? "yolox" : plain),
      .extras = {.task = node.intAttribute("rotated", 0) != 0 ? Task::kOriented : Task::kDetect,
                 .count = node.intAttribute("extras", 0)},
      .type = type == kUnknown ? kFloat : type,
      .channelsFirst = node.intAttribute("channels_first", 0) != 0};
  const Shape& shape = shapes.of(node.input(0));
  head.classes = shape.at(head.channelsFirst ? 1 : 2) - head.firstClass() - head.extras.count;
  head.boxes = shape.at(head.channelsFirst ? 2 : 1);
  return head;
}

ValueList lowerFused(Builder& build, const Node& node, const passes::MeasuredShapes& measurement,
                     Warnings& warnings) {
  Head head = headOf(node, measurement.shapes);
  if (measurement.inputs.hasOpenSize()) head.boxes = kDynamic;
  const NmsRules rules = resolve({.form = NmsForm::kOnnx,
                                  .confidence = node.floatAttribute("score_threshold", 0.25F),
                                  .iou = node.floatAttribute("iou_threshold", 0.45F),
                                  .maxDetections = node.intAttribute("max_detections", 300),
                                  .topK = node.intAttribute("top_k", 0),
                                  .agnostic = node.intAttribute("class_agnostic", 0) != 0,
                                  .multiLabel = node.intAttribute("multi_label", 0) != 0});
  return {addStandardNms(build, &node.input(0), node.optionalInput(1), head,
                         planNms(rules, head.extras, warnings))};
}

// A score of minus infinity marks what takes no part, since a plugin's scores may be negative.
class Lowering {
 public:
  Lowering(Builder& build, const Plugin& plugin, const passes::MeasuredShapes& measurement)
      : build_(build), plugin_(plugin), rules_(plugin.rules), out_(build.floatScalar(-INFINITY)) {
    const Shape& boxes = measurement.shapes.of(plugin.boxes());
    const Shape& scores = measurement.shapes.of(plugin.scores());
    if (scores.size() < 3 || boxes.size() < 3 || rules_.maxDetections < 1 || scores[2] < 1) {
      throw badInput("{} has the boxes {}, the scores {} and {} rows of output",
                     plugin.node->describe(), describe(boxes), describe(scores),
                     rules_.maxDetections);
    }
    count_ = measurement.inputs.hasOpenSize() ? INT32_MAX : scores[1];
    classes_ = scores[2];
    shared_ = boxes.size() == 3 || boxes[2] == 1;
    type_ = measurement.shapes.at(plugin.boxes()).type == kHalf ? kHalf : kFloat;
  }

  ValueList run(bool countIsVector) {
    Value* corners = cornersOf(build_, plugin_);
    Value* flatBoxes = build_.reshape(corners, {0, -1, plugin_.width()});
    Value* scores = candidateScores();
    const Picks picks = plugin_.type == Type::kRotated
                            ? rotatedPicks(flatBoxes, scores)
                            : best(survivors(corners, scores), rules_.maxDetections);
    if (plugin_.type == Type::kIndices) return {packedIndices(picks)};

    const bool batched = plugin_.type == Type::kBatched;
    Value* zero = build_.floatScalar(0);
    Value* boxes =
        gatherRows(build_, flatBoxes, shared_ ? picks.boxes : picks.pairs, plugin_.width());
    if (plugin_.clips) boxes = build_.op("Clip", {boxes, zero, build_.floatScalar(1)});
    Value* kept = plugin_.logits ? build_.op("Sigmoid", {picks.scores}) : picks.scores;
    if (isMmdeploy(*plugin_.node)) return mmdeployOutputs(picks, boxes, build_.dim(scores, 1));
    Value* count = build_.reduce("ReduceSum", build_.cast(picks.real, kInt32), {1}, !countIsVector);
    return {count, build_.cast(build_.where(build_.unsqueeze(picks.real, 2), boxes, zero), type_),
            build_.cast(build_.where(picks.real, kept, zero), type_),
            build_.cast(build_.where(picks.real, picks.labels, build_.intScalar(batched ? -1 : 0)),
                        batched ? type_ : kInt32),
            build_.cast(picks.boxes, kInt32)};
  }

 private:
  // Each is [B,K]. A pair is box * classes + label. What is not real has the indices 0.
  struct Picks {
    Value *scores, *real, *boxes, *labels, *pairs;
  };

  ValueList mmdeployOutputs(const Picks& picks, Value* boxes, Value* count) {
    Value* rows = build_.concat({boxes, build_.unsqueeze(picks.scores, 2)}, 2);
    Value* none = build_.intScalar(-1);
    Value* index = shared_ ? picks.boxes : build_.add(build_.mul(picks.labels, count), picks.boxes);
    rows = build_.where(build_.unsqueeze(picks.real, 2), rows, build_.floatScalar(0));
    return {type_ == kFloat ? rows : build_.cast(rows, type_),
            build_.where(picks.real, picks.labels, none), build_.where(picks.real, index, none)};
  }

  // All but the BatchedNMS plugins compare with >=.
  float strict(float threshold) const {
    return plugin_.type == Type::kBatched ? threshold : std::nextafter(threshold, -INFINITY);
  }

  // Along the last axis, in steps that TensorRT's TopK takes.
  Value* keepBest(Value* scores, int64_t axis, int64_t limit) {
    Value* rest = scores;
    for (; limit > 0; limit -= kTensorRtTopK) {
      Value* count =
          build_.minimum(build_.dim(scores, axis), build_.ints({std::min(limit, kTensorRtTopK)}));
      Value* taken = build_.topK(rest, count, axis).second;
      rest = build_.op("ScatterElements",
                       {rest, taken, build_.filled(build_.op("Shape", {taken}), -INFINITY)},
                       {graph::intAttribute("axis", axis)});
    }
    return build_.where(build_.less(out_, rest), out_, scores);
  }

  // [B,N,C]
  Value* candidateScores() {
    float threshold = rules_.confidence;
    if (plugin_.logits) {
      threshold = std::log(std::min(threshold, 1.0F) / (1 - std::min(threshold, 1.0F)));
    }
    std::vector<float> thresholds(classes_, strict(threshold));
    if (plugin_.background >= 0 && plugin_.background < classes_) {
      thresholds[plugin_.background] = INFINITY;
    }
    Value* scores = build_.reshape(build_.cast(&plugin_.scores(), kFloat), {0, 0, classes_});
    scores = build_.where(
        build_.less(build_.constant(Tensor::of<float>({classes_}, thresholds)), scores), scores,
        out_);
    if (plugin_.type != Type::kRotated && plugin_.perImage > 0 &&
        plugin_.perImage < count_ * classes_) {
      scores = build_.reshape(keepBest(build_.reshape(scores, {0, -1}), 1, plugin_.perImage),
                              {0, -1, classes_});
    }
    if (plugin_.perClass > 0 && plugin_.perClass < count_) {
      scores = swapped(keepBest(swapped(scores), 2, plugin_.perClass));
    }
    return scores;
  }

  Value* swapped(Value* scores) { return build_.transpose(scores, {0, 2, 1}); }

  // The scores that NMS leaves, as [B,N,C].
  Value* survivors(Value* corners, Value* scores) {
    if (plugin_.widensBoxes) {
      Value* a = build_.slice(corners, 3, 0, 2);
      Value* b = build_.slice(corners, 3, 2, 4);
      corners = build_.concat({build_.op("Min", {a, b}), build_.op("Max", {a, b})}, 3);
    }
    if (isMmdeploy(*plugin_.node)) {  // an inverted box gets no area, and so overlaps nothing
      Value* low = build_.slice(corners, 3, 0, 2);
      corners = build_.concat({low, build_.op("Max", {low, build_.slice(corners, 3, 2, 4)})}, 3);
    }
    Value* boxes = nullptr;
    Value* grouped = swapped(scores);
    Value* shape = build_.op("Shape", {rules_.agnostic ? scores : grouped});
    if (rules_.agnostic) {
      boxes =
          build_.reshape(build_.op("Expand", {corners, build_.ints({classes_, 1})}), {0, -1, 4});
      grouped = build_.reshape(scores, {0, 1, -1});
    } else if (shared_) {
      boxes = build_.squeeze(corners, 2);
    } else {  // each class of each image is a problem of its own
      Value* count = build_.dim(scores, 1);
      boxes =
          build_.op("Reshape", {build_.transpose(corners, {0, 2, 1, 3}),
                                build_.concat({build_.ints({-1}), count, build_.ints({4})}, 0)});
      grouped = build_.op("Reshape", {grouped, build_.concat({build_.ints({-1, 1}), count}, 0)});
    }
    Value* selected = select(boxes, grouped);
    Value* left = build_.op("ScatterND", {build_.filled(build_.op("Shape", {grouped}), -INFINITY),
                                          selected, build_.op("GatherND", {grouped, selected})});
    left = build_.op("Reshape", {left, shape});
    return rules_.agnostic ? left : swapped(left);
  }

  // Rows of group, class and box.
  Value* select(Value* boxes, Value* scores) {
    Value* maximum = build_.ints({rules_.maxDetections});
    if (plugin_.widensBoxes) {
      return passes::addExactNms(
          build_, boxes, scores, maximum,
          {.scoreThreshold = -FLT_MAX, .iouThreshold = rules_.iou, .margin = 1});
    }
    const auto number = [&](float value) {
      return build_.constant(Tensor::of<float>({1}, {value}));
    };
    return build_.op("NonMaxSuppression",
                     {boxes, scores, maximum, number(std::clamp(strict(rules_.iou), 0.0F, 1.0F)),
                      number(-FLT_MAX)});
  }

  // The best `count` of [B,M], which may have fewer; and whether each is real, and its place.
  std::tuple<Value*, Value*, Value*> top(Value* flat, int64_t count) {
    Value* size = build_.concat({build_.dim(flat, 0), build_.ints({count})}, 0);
    const auto [scores, places] = build_.topK(
        build_.concat({flat, build_.filled(size, -INFINITY)}, 1), build_.ints({count}), 1);
    Value* real = build_.less(out_, scores);
    return {scores, real, build_.where(real, places, build_.intScalar(0))};
  }

  // Among equal scores, the BatchedNMS plugins put the lower class first, and the others the box.
  Picks best(Value* scores, int64_t count) {
    const bool byClass = plugin_.type == Type::kBatched;
    const auto [kept, real, places] =
        top(build_.reshape(byClass ? swapped(scores) : scores, {0, -1}), count);
    Value* classes = build_.ints({classes_});
    Value* inner = byClass ? build_.dim(scores, 1) : classes;
    Value* major = build_.div(places, inner);
    Value* minor = build_.sub(places, build_.mul(major, inner));
    if (byClass) return {kept, real, minor, major, build_.add(build_.mul(minor, classes), major)};
    return {kept, real, major, minor, places};
  }

  Picks rotatedPicks(Value* flatBoxes, Value* scores) {
    const Picks sorted = best(scores, std::min(plugin_.perImage, count_ * classes_));
    Value* rows = gatherRows(build_, flatBoxes, shared_ ? sorted.boxes : sorted.pairs, 5);
    Value* boxes = build_.concat({cornersToCentres(build_, rows), build_.slice(rows, 2, 4, 5)}, 2);
    Value* left = rotatedSurvivors(build_, boxes, build_.cast(sorted.real, kFloat),
                                   rules_.agnostic ? nullptr : sorted.labels, strict(rules_.iou));
    const auto [kept, real, places] =
        top(build_.where(build_.less(build_.floatScalar(0), left), sorted.scores, out_),
            rules_.maxDetections);
    const auto pick = [&](Value* v) { return build_.gatherElements(v, places, 1); };
    return {kept, real, pick(sorted.boxes), pick(sorted.labels), pick(sorted.pairs)};
  }

  // The real (image, class, box) rows of all images come first, and the last of them fills the
  // rest.
  Value* packedIndices(const Picks& picks) {
    const auto column = [&](Value* v) { return build_.reshape(v, {-1, 1}); };
    Value* real = build_.reshape(picks.real, {-1});
    Value* places = build_.iota(build_.dim(real, 0));
    Value* images = build_.div(places, build_.ints({rules_.maxDetections}));
    Value* rows = build_.concat({column(images), column(picks.labels), column(picks.boxes)}, 1);
    Value* found = build_.gather(rows, build_.reshape(build_.op("NonZero", {real}), {-1}));
    Value* table =
        build_.concat({build_.constant(Tensor::of<int64_t>({1, 3}, {-1, -1, -1})), found}, 0);
    return build_.cast(build_.gather(table, build_.minimum(build_.add(places, build_.ints({1})),
                                                           build_.dim(found, 0))),
                       kInt32);
  }

  Builder& build_;
  const Plugin& plugin_;
  const NmsRules& rules_;
  Value* out_;
  int64_t count_;
  int64_t classes_;
  bool shared_;
  ElementType type_;
};

ValueList lowerPlugin(Builder& build, const Plugin& plugin,
                      const passes::MeasuredShapes& measurement) {
  const Value* count = plugin.node->outputs().empty() ? nullptr : plugin.node->outputs()[0];
  const Shape* shape = count == nullptr ? nullptr : measurement.shapes.find(*count);
  return Lowering(build, plugin, measurement).run(shape != nullptr && shape->size() == 1);
}

}  // namespace

bool canLower(Node& node) {
  const auto plugin = readAnyPlugin(node);
  return plugin ? plugin->widensBoxes == plugin->widensIntersection : isFused(node);
}

std::vector<std::string> lowerNms(graph::Model& model, const passes::MeasuredShapes& measurement,
                                  Warnings& warnings) {
  if (model.opset() < kTailOpset) passes::changeOpset(model, kTailOpset);
  graph::Rewriter rewriter(model, "graft/lower/");
  Builder build(rewriter);
  std::vector<std::string> lowered;
  for (Node* node : model.graph().nodes()) {
    if (!canLower(*node)) continue;
    const auto plugin = readAnyPlugin(*node);
    const ValueList outputs = plugin ? lowerPlugin(build, *plugin, measurement)
                                     : lowerFused(build, *node, measurement, warnings);
    lowered.push_back(node->describe());
    for (size_t i = 0; i < std::min(outputs.size(), node->outputs().size()); ++i) {
      if (node->outputs()[i] != nullptr) rewriter.supersede(node->output(i), *outputs[i]);
    }
  }
  rewriter.finish();
  for (const char* domain : {"TRT", "mmdeploy", "ai.graft"}) model.dropDomain(domain);
  return lowered;
}

std::vector<Tensor> crowdedInputs(Node& node, const graph::ShapeTable& shapes) {
  const std::optional<Plugin> plugin = readAnyPlugin(node);
  if (!plugin) {
    const Head head = headOf(node, shapes);
    return {crowdedHead(head, shapes.of(node.input(0))[0], head.boxes)};
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): checks must be repeatable
  const auto uniform = [&] { return 0x1p-24F * static_cast<float>(random() >> 8); };
  const Tensor boxes(kFloat, shapes.of(plugin->boxes()));
  const float scale = plugin->clips || node.optionalInput(2) != nullptr ? 0.01F : 1;
  for (int64_t i = 0; i < boxes.size(); ++i) {
    const int64_t column = i % plugin->width();
    const float far = column >= 2 ? 60 : 0;
    boxes.values<float>()[i] = column == 4 ? 3 * uniform() : scale * (far + 50 * uniform());
  }
  const Tensor scores(kFloat, shapes.of(plugin->scores()));
  const float share =
      600.0F * static_cast<float>(scores.shape()[0]) / static_cast<float>(scores.size());
  for (float& score : scores.values<float>()) score = uniform() < share ? uniform() : -20;
  const ElementType type = shapes.at(plugin->boxes()).type == kHalf ? kHalf : kFloat;
  return {boxes.cast(type), scores.cast(type)};
}

}  // namespace graft::detect
