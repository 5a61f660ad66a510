// How the batch axis passes through ops that compute.
#include <algorithm>
#include <numeric>

#include "passes/batch/tracker.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

constexpr const char* kMixes = "works across the batch axis, so it would mix the images";

void followUnary(Node& node, Tracker& tracker) { tracker.mark(node, tracker.only(node)); }

void followLayer(Node& node, Tracker& tracker) {
  tracker.only(node);
  followFirstAxis(node, tracker);
}

// The batch is on `at` in the broadcast result. The last `core` axes do not take part.
void broadcast(Node& node, Tracker& tracker, std::span<const size_t> operands, size_t core) {
  const Shape& result = tracker.shape(node.output());
  std::optional<BatchAxis> at;
  for (const size_t index : operands) {
    auto here = tracker.find(node.optionalInput(index));
    if (!here) continue;
    const Shape& shape = tracker.shape(node.input(index));
    const int64_t size = shape[here->axis];
    here->axis += result.size() - shape.size();
    if ((at && at != here) || here->axis + core >= result.size() || result[here->axis] != size) {
      refuse(node, kMixes);
    }
    at = here;
  }
  if (!at) refuse(node, kMixes);
  for (const size_t index : operands) {
    Value* operand = node.optionalInput(index);
    if (operand == nullptr || tracker.find(operand)) continue;
    const Shape& shape = tracker.shape(*operand);
    if (shape.size() + at->axis < result.size()) continue;
    const size_t axis = at->axis + shape.size() - result.size();
    if (shape[axis] > 1) {
      tracker.rewriter().setInput(node, index, tracker.shareOfOne(node, *operand, axis));
    }
  }
  tracker.mark(node, *at);
}

void followElementwise(Node& node, Tracker& tracker) {
  std::vector<size_t> operands(node.inputs().size());
  std::iota(operands.begin(), operands.end(), 0);
  broadcast(node, tracker, operands, 0);
}

void followMatMul(Node& node, Tracker& tracker) {
  const std::array<size_t, 2> operands = {0, node.op() == "QLinearMatMul" ? size_t{3} : size_t{1}};
  const Shape& left = tracker.shape(node.input(0));
  const Shape& right = tracker.shape(node.input(operands[1]));
  const auto at = tracker.find(&node.input(0));
  if (at && at->axis + 1 < left.size() && right.size() <= 2 &&
      !tracker.find(&node.input(operands[1]))) {
    tracker.mark(node, *at);  // rows times one matrix
  } else if (left.size() < 2 || right.size() < 2) {
    refuse(node, kMixes);
  } else {
    broadcast(node, tracker, operands, 2);
  }
}

void followGemm(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  if (at.axis != (node.intAttribute("transA", 0) != 0 ? 1U : 0U)) refuse(node, kMixes);
  tracker.mark(node, {0, at.outer});
}

void followSoftmax(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const bool flattens = tracker.rewriter().model().opset() < 13;  // over all axes from `axis` on
  const size_t axis = axisIndex(node, node.intAttribute("axis", flattens ? 1 : -1),
                                tracker.shape(node.input(0)).size());
  if (at.axis == axis || (flattens && at.axis > axis)) refuse(node, kMixes);
  tracker.mark(node, at);
}

void followLayerNorm(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  if (at.axis >=
      axisIndex(node, node.intAttribute("axis", -1), tracker.shape(node.input(0)).size())) {
    refuse(node, kMixes);
  }
  tracker.mark(node, at);
}

void followTopK(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  if (at.axis ==
      axisIndex(node, node.intAttribute("axis", -1), tracker.shape(node.input(0)).size())) {
    refuse(node, kMixes);
  }
  tracker.mark(node, at);
}

void reduceOver(Node& node, Tracker& tracker, const std::vector<int64_t>& axes) {
  const BatchAxis at = tracker.only(node);
  BatchAxis result = at;
  if (axes.empty() && node.intAttribute("noop_with_empty_axes", 0) == 0) refuse(node, kMixes);
  for (const int64_t named : axes) {
    const size_t axis = axisIndex(node, named, tracker.shape(node.input(0)).size());
    if (axis == at.axis) refuse(node, kMixes);
    if (axis < at.axis && node.intAttribute("keepdims", 1) == 0) --result.axis;
  }
  tracker.mark(node, result);
}

void followReduce(Node& node, Tracker& tracker) {
  reduceOver(node, tracker, node.ints("axes", 1).value_or(std::vector<int64_t>{}));
}

void followArgReduce(Node& node, Tracker& tracker) {
  reduceOver(node, tracker, {node.intAttribute("axis", 0)});
}

void refuseDynamicQuantisation(Node& node, Tracker& /*tracker*/) {
  refuse(node,
         "takes one range over the whole batch, so each image's result would depend on the others");
}

}  // namespace

void addArithmeticRules(Rules& rules) {
  const auto add = [&](Rule rule, std::initializer_list<std::string_view> ops) {
    for (const std::string_view op : ops) rules[op] = rule;
  };
  add(followUnary,
      {"Abs",      "Acos",       "Acosh", "Asin",      "Asinh",    "Atan",        "Atanh",
       "Cast",     "Ceil",       "Celu",  "Clip",      "Cos",      "Cosh",        "Dropout",
       "Elu",      "Erf",        "Exp",   "Floor",     "Gelu",     "HardSigmoid", "HardSwish",
       "Identity", "IsInf",      "IsNaN", "LeakyRelu", "Log",      "Mish",        "Neg",
       "Not",      "Reciprocal", "Relu",  "Round",     "Selu",     "Shrink",      "Sigmoid",
       "Sign",     "Sin",        "Sinh",  "Softplus",  "Softsign", "Sqrt",        "Swish",
       "Tan",      "Tanh"});
  add(followUnary, {"DequantizeLinear", "QuantizeLinear", "QLinearLeakyRelu", "QLinearSigmoid",
                    "ThresholdedRelu"});
  add(followElementwise,
      {"Add",   "And",         "Div",        "Equal",     "Greater", "GreaterOrEqual",
       "Less",  "LessOrEqual", "Max",        "Mean",      "Min",     "Mod",
       "Mul",   "Or",          "Pow",        "PRelu",     "Sub",     "Sum",
       "Where", "Xor",         "QLinearAdd", "QLinearMul"});
  add(followLayer,
      {"AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace",
       "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "GroupNormalization",
       "InstanceNormalization", "LpPool", "LRN", "MaxPool", "QLinearConv", "SpaceToDepth"});
  add(followFirstAxis, {"DeformConv", "GridSample"});
  add(followMatMul, {"MatMul", "MatMulInteger", "QLinearMatMul"});
  add(followGemm, {"Gemm"});
  add(followSoftmax, {"Hardmax", "LogSoftmax", "Softmax"});
  add(followLayerNorm, {"LayerNormalization"});
  add(followTopK, {"LpNormalization", "TopK"});
  add(followReduce, {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                     "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"});
  add(followArgReduce, {"ArgMax", "ArgMin"});
  add(refuseDynamicQuantisation, {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"});
}

}  // namespace graft::passes::batch
