// DETR and its kin: for each query, logits and a box as fractions of the picture.
#include <algorithm>

#include "detect/boxes.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;

// torch.stack, with which RT-DETR collects the results of its decoder layers.
bool isStack(const Node& node) {
  const Node* last = node.is("Concat") ? node.inputs().back()->producer() : nullptr;
  return last != nullptr && last->is("Unsqueeze");
}

// Past the nodes that only move, pick or round numbers.
const Node* computingNode(const Value& value) {
  const Node* node = value.producer();
  while (node != nullptr &&
         (node->has(graph::Trait::kQdq | graph::Trait::kView) ||
          node->isAnyOf({"Cast", "Identity", "Gather", "Slice"}) || isStack(*node))) {
    node = isStack(*node) ? node->inputs().back()->producer() : node->input(0).producer();
  }
  return node;
}

// The logits and the boxes. With four classes, only a name or a Sigmoid tells them apart.
Values queryValues(const Evidence& evidence) {
  Values values = evidence.ofRank(3);
  if (values.size() > 2) {  // Hugging Face adds hidden states
    std::erase_if(values, [](const Value* value) {
      return !value->name().ends_with("logits") && value->name() != "pred_boxes";
    });
  }
  if (values.size() != 2) return {};
  const auto likelihoodOfBoxes = [&](const Value* value) {
    const Node* node = computingNode(*value);
    return std::tuple(evidence.shape(value)[2] == 4, node != nullptr && node->is("Sigmoid"),
                      value->name().find("box") != std::string::npos || value->name() == "dets");
  };
  std::ranges::stable_sort(values, {}, likelihoodOfBoxes);
  const bool fits = evidence.shape(values[1])[2] == 4 &&
                    evidence.shape(values[0])[1] == evidence.shape(values[1])[1];
  return fits ? values : Values();
}

bool isPlainLayer(const Node* node) {
  const auto isWeight = [](const Value* input) {
    const Node* source = computingNode(*input);
    return source == nullptr || source->is("Constant");
  };
  return node != nullptr && (node->isAnyOf({"Gemm", "MatMul"}) ||
                             (node->is("Add") && std::ranges::any_of(node->inputs(), isWeight)));
}

// DETR and YOLOS regress boxes outright, and have a class for "no object". Their successors add
// each box to a reference point, and score each class alone. Class names count where the graph is
// unclear.
std::string_view queryKindOf(const Evidence& evidence, const Value* logits, const Value* boxes) {
  const Node* last = computingNode(*boxes);
  const bool squashes = last != nullptr && last->is("Sigmoid");
  if (evidence.names() == evidence.shape(logits)[2] - 1 && squashes) return "detr";
  if (!squashes || boxes->name() == "dets") return "rf-detr";
  return isPlainLayer(computingNode(last->input(0))) ? "detr" : "detr-sigmoid";
}

bool showsQueries(const Evidence& evidence, const Value* logits, const Value* boxes) {
  const Node* scoring = computingNode(*logits);
  if (!evidence.hasImageSize() || scoring == nullptr || scoring->isAnyOf({"Sigmoid", "Softmax"}) ||
      evidence.shows(logits, 2, origin::kSigmoid)) {
    return false;
  }
  // With four classes, a YOLO's scores could pass for boxes, and its boxes for logits.
  if (evidence.shape(logits)[2] == 4 && !isPlainLayer(scoring)) return false;
  const auto attends = [](const Node& node) { return node.isAnyOf({"Softmax", "Attention"}); };
  if (evidence.model.graph().findNode(attends) == nullptr) return false;
  const Tensor sample = evidence.sample(boxes);
  const BoxLook look = lookAt(sample);
  const Node* last = computingNode(*boxes);
  return (last != nullptr && last->is("Sigmoid")) || (look.normalised && look.centres);
}

}  // namespace

std::optional<Head> readDetr(const Evidence& evidence, const HeadKind* asked) {
  const Values values = queryValues(evidence);
  // An export may have the post-processing inside.
  if (values.empty()) {
    return asked != nullptr && asked->name == "detr" ? readApart(evidence, asked) : std::nullopt;
  }
  if (asked == nullptr && !showsQueries(evidence, values[0], values[1])) return std::nullopt;
  const HeadKind* kind =
      asked != nullptr ? asked : &headKindNamed(queryKindOf(evidence, values[0], values[1]));
  const Shape& shape = evidence.shape(values[0]);
  const Head head{.kind = kind,
                  .sources = namesOf(values),
                  .classes = shape[2] - (kind->classesCompete ? 1 : 0),
                  .boxes = shape[1],
                  .gridSize = evidence.imageSize(),
                  .logits = true};
  return head.classes > 0 ? std::optional(head) : std::nullopt;
}

Value* decodeDetr(graph::Builder& build, Sources sources, const Head& head,
                  const passes::Inputs& inputs) {
  Value* scores =
      head.kind->classesCompete
          ? build.slice(build.op("Softmax", {sources[0]}, {graph::intAttribute("axis", 2)}), 2, 0,
                        head.classes)
          : build.op("Sigmoid", {sources[0]});
  return build.concat({toPixels(build, sources[1], head.gridSize, inputs), scores}, 2);
}

}  // namespace graft::detect
