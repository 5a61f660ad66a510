// Conditions on ops that rank the entries of an axis.
#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

constexpr int64_t kMaxTopK = 3840;
constexpr int64_t kMaxNmsCandidates = 5000;

bool workOnARow(const Edit& edit) {
  graph::Builder& build = edit.build;
  Value* result = edit.copy({build.unsqueeze(edit.input(), 0)})[0];
  graph::Rewriter::setAttribute(*result->producer(), graph::intAttribute("axis", 1));
  return edit.rank() == 1 && edit.replaceWith({build.squeeze(result, 0)});
}

bool takesTooMany(const Node& node, const ValueInfo& info) {
  const Shape* shape = info.example().find(node.output());
  const auto place = static_cast<size_t>(
      axisOf(node.intAttribute("axis", -1), shape == nullptr ? 0 : std::ssize(*shape)));
  const Ints count = node.ints("", 1).value_or(
      shape != nullptr && place < shape->size() ? Ints{(*shape)[place]} : Ints{});
  return !count.empty() && count[0] > kMaxTopK;
}

// Of the scores, which are [images, classes, boxes]. kDynamic if it may vary.
int64_t sizeOfScores(const Node& node, const ValueInfo& info, size_t axis) {
  const Value& scores = node.input(1);
  const Shape known = info.shape(scores).value_or(Shape{});
  if (known.size() == 3 && known[axis] != kDynamic) return known[axis];
  const Shape* usual = info.example().find(scores);
  const bool holds = axis == 1 || (info.hasFixedSizes() && !info.isUnbounded(scores));
  return holds && usual != nullptr && usual->size() == 3 ? (*usual)[axis] : kDynamic;
}

// The NMS of `graft convert` scatters the rows, so their order does not matter. It also keeps so
// few that the cap is far off, or has a Loop for what lies beyond. Earlier releases had none.
bool isOwnNms(const Node& node) { return node.name().starts_with("graft/nms/"); }

bool allowsForTheCap(const Node& node) {
  constexpr float kHighThreshold = 0.1F;
  const std::vector<float> threshold = floatsOf(node, 4).value_or(std::vector<float>());
  const auto completes = [](const Node& other) { return other.is("Loop") && isOwnNms(other); };
  return isOwnNms(node) && ((!threshold.empty() && threshold[0] >= kHighThreshold) ||
                            node.graph().findNode(completes) != nullptr);
}

void addNms(Table& table) {
  table.push_back({"nms-order",
                   {"NonMaxSuppression"},
                   {},
                   {"TensorRT orders the boxes of several classes by score, and ONNX by class",
                    "`graft convert --nms`"},
                   [](const Node& node, const ValueInfo& info) {
                     return !isOwnNms(node) && sizeOfScores(node, info, 1) != 1;
                   },
                   {},
                   kMisread});
  table.push_back({"nms-candidates",
                   {"NonMaxSuppression"},
                   {},
                   {fmt::format("TensorRT drops all but the best {} boxes of an image before it",
                                kMaxNmsCandidates),
                    "`graft convert --nms`"},
                   [](const Node& node, const ValueInfo& info) {
                     const int64_t boxes = sizeOfScores(node, info, 2);
                     return (boxes == kDynamic || boxes > kMaxNmsCandidates) &&
                            !allowsForTheCap(node);
                   },
                   {},
                   kMisread});
}

}  // namespace

void addSelection(Table& table) {
  table.push_back({"two-axes",
                   {"ArgMax", "ArgMin", "LogSoftmax", "Softmax"},
                   {},
                   {"TensorRT needs 2 axes or more for it", "add an axis of size 1"},
                   rankOutside(2, 8),
                   {"A vector becomes a row", workOnARow}});
  table.push_back({"hardmax-axis",
                   {"Hardmax"},
                   {},
                   {"TensorRT needs the length of its axis at build time"},
                   [](const Node& node, const ValueInfo& info) {
                     const Shape shape = info.shape(node.input(0)).value_or(Shape{kDynamic});
                     if (info.model().opset() < 13) return !isStatic(shape);
                     const auto place = static_cast<size_t>(
                         axisOf(node.intAttribute("axis", -1), std::ssize(shape)));
                     return place >= shape.size() || shape[place] < 0;
                   }});
  table.push_back({"top-k-sorted",
                   {"TopK"},
                   {8, 10},
                   {"TensorRT's TopK always sorts", "set sorted=1"},
                   differs("sorted", 1)});
  table.push_back({"top-k-limit",
                   {"TopK"},
                   {},
                   {fmt::format("TensorRT's TopK takes at most {}", kMaxTopK), "lower K"},
                   takesTooMany});
  addNms(table);
}

}  // namespace graft::compiler::conditions
