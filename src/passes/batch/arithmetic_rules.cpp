// How the batch axis passes through ops that compute.
#include <algorithm>
#include <numeric>

#include "passes/batch/rules.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

// A quantiser with a scale and a zero point for each image.
bool hasScalePerImage(const Node& node, const Tracker& tracker) {
  const auto isByImage = [&](const Value* input) {
    return input != nullptr && tracker.find(input) == BatchAxis{} &&
           !tracker.shape(*input).empty() && tracker.isPlain(*input, {});
  };
  return node.has(Trait::kQdq) && node.intAttribute("axis", 1) == 0 &&
         std::ranges::all_of(node.inputs(), isByImage);
}

void followUnary(Node& node, Tracker& tracker) {
  if (hasScalePerImage(node, tracker)) return tracker.mark(node, {});
  const BatchAxis at = tracker.only(node);
  if (hasScalePerAxis(node, tracker) &&
      (node.intAttribute("block_size", 0) != 0 ||
       axisIndex(node.intAttribute("axis", 1), tracker.shape(node.input(0)).size()) == at.axis)) {
    refuse("has its scales along the batch axis");
  }
  tracker.mark(node, at);
}

void followCastLike(Node& node, Tracker& tracker) {
  if (const auto at = tracker.find(&node.input(0))) tracker.mark(node, *at);
}

void followLayer(Node& node, Tracker& tracker) {
  tracker.only(node);
  followFirstAxis(node, tracker);
}

// Its first two inputs both have an entry per image.
void followSampler(Node& node, Tracker& tracker) {
  followFirstAxis(node, tracker);
  const BatchAxis at = tracker.find(&node.output()).value_or(BatchAxis{});
  for (const size_t i : node.is("GridSample") ? Shape{0, 1} : Shape{0, 2, 4}) {
    Value* operand = node.optionalInput(i);
    if (operand != nullptr && !tracker.find(operand)) {
      tracker.setInput(node, i, tracker.repeated(*operand, at));
    }
  }
}

// Every operand has an entry per image, but a mask may have one for all.
void followAttention(Node& node, Tracker& tracker) {
  constexpr size_t kMask = 3;
  followFirstAxis(node, tracker);
  const BatchAxis at = tracker.find(&node.output()).value_or(BatchAxis{});
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* operand = node.optionalInput(i);
    if (operand == nullptr) continue;
    const Shape& shape = tracker.shape(*operand);
    const bool hasEntries = !shape.empty() && (i != kMask || shape.size() == 4) &&
                            shape[0] == tracker.shape(node.output())[0];
    if (tracker.find(operand)) {
      if (!hasEntries) refuseMixing("needs the batch on its first axis");
    } else if (hasEntries && (i != kMask || shape[0] > 1)) {
      tracker.setInput(node, i, tracker.repeated(*operand, at));
    }
  }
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
      refuseMixing();
    }
    at = here;
  }
  if (!at) refuse("takes a setting that depends on the image");
  for (const size_t index : operands) {
    Value* operand = node.optionalInput(index);
    if (operand == nullptr || tracker.find(operand)) continue;
    const Shape& shape = tracker.shape(*operand);
    if (shape.size() + at->axis < result.size()) continue;
    const BatchAxis own{at->axis + shape.size() - result.size(), at->outer, at->list};
    if (shape[own.axis] == 1) continue;
    tracker.setInput(node, index,
                     tracker.isPlain(*operand, own) ? tracker.shareOfOne(*operand, own)
                                                    : tracker.repeated(*operand, own));
  }
  tracker.mark(node, *at);
}

void followElementwise(Node& node, Tracker& tracker) {
  std::vector<size_t> operands(node.inputs().size());
  std::iota(operands.begin(), operands.end(), 0);
  broadcast(node, tracker, operands, 0);
}

void followMatMul(Node& node, Tracker& tracker) {
  const std::array<size_t, 2> operands = {0, node.is("QLinearMatMul") ? size_t{3} : size_t{1}};
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (i != operands[1] && tracker.find(node.inputs()[i])) {
      refuse("takes a scale that depends on the image");
    }
  }
  const Shape& left = tracker.shape(node.input(0));
  const Shape& right = tracker.shape(node.input(operands[1]));
  const auto at = tracker.find(&node.input(0));
  if (at && at->axis + 1 < left.size() && right.size() <= 2 &&
      !tracker.find(&node.input(operands[1]))) {
    tracker.mark(node, *at);  // rows times one matrix
  } else if (left.size() < 2 || right.size() < 2) {
    refuseMixing();
  } else {
    broadcast(node, tracker, operands, 2);
  }
}

void followGemm(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  if (at.axis != (node.intAttribute("transA", 0) != 0 ? 1U : 0U)) refuseMixing();
  if (Value* bias = node.optionalInput(2);
      bias != nullptr && tracker.shape(*bias).size() == 2 && tracker.shape(*bias)[0] > 1) {
    tracker.setInput(node, 2, tracker.repeated(*bias, {0, at.outer, at.list}));
  }
  tracker.mark(node, {0, at.outer, at.list});
}

// The letter of each axis; those of "..." get numbers, counted from its end.
std::string lettersOf(std::string term, size_t rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos && rank + 3 >= term.size()) {
    std::string numbers(rank + 3 - term.size(), '\0');
    std::iota(numbers.rbegin(), numbers.rend(), '\1');
    term.replace(dots, 3, numbers);
  }
  if (term.size() != rank) refuse("has an equation that does not fit its operands");
  return term;
}

void followEinsum(Node& node, Tracker& tracker) {
  const auto* attribute = node.attribute("equation");
  std::string equation = attribute == nullptr ? "" : std::string(attribute->s());
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) refuse("leaves the axes of its result unnamed");
  std::vector<std::string> terms;
  std::optional<std::pair<char, int64_t>> batch;
  size_t begin = 0;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const size_t end = std::min(equation.find(',', begin), arrow);
    terms.push_back(lettersOf(equation.substr(begin, end - std::min(begin, end)),
                              tracker.shape(node.input(i)).size()));
    begin = end + 1;
    const auto at = tracker.find(&node.input(i));
    if (!at) continue;
    const std::pair here(terms[i][at->axis], at->outer);
    if ((batch && batch != here) || std::ranges::count(terms[i], here.first) > 1) refuseMixing();
    batch = here;
  }
  const Shape& result = tracker.shape(node.output());
  if (!batch) refuseMixing();
  const size_t axis = lettersOf(equation.substr(arrow + 2), result.size()).find(batch->first);
  if (axis == std::string::npos) refuseMixing();
  for (size_t i = 0; i < terms.size(); ++i) {
    Value& operand = node.input(i);
    const size_t own = terms[i].find(batch->first);
    const auto at = tracker.find(&operand);
    if (at && tracker.shape(operand)[own] != result[axis]) refuseMixing();
    if (!at && own != std::string::npos && tracker.shape(operand)[own] == result[axis]) {
      tracker.setInput(node, i, tracker.repeated(operand, {own, batch->second}));
    }
  }
  tracker.mark(node, {axis, batch->second});
}

void followRecurrent(Node& node, Tracker& tracker) {
  const auto at = tracker.find(&node.input(0));
  if (!at || at->axis != 1 || node.intAttribute("layout", 0) != 0) refuseMixing();
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    Value* operand = node.optionalInput(i);
    const bool perImage = i >= 4 && i <= 6;  // the lengths, and the first states
    const BatchAxis wanted{i == 4 ? size_t{0} : size_t{1}, at->outer};
    if (const auto here = tracker.find(operand)) {
      if (!perImage || *here != wanted) refuse("takes a weight that depends on the image");
    } else if (perImage && operand != nullptr) {
      tracker.setInput(node, i, tracker.repeated(*operand, wanted));
    }
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.outputs()[i] == nullptr) continue;
    tracker.mark(node.output(i), {i == 0 ? size_t{2} : size_t{1}, at->outer});
  }
}

// For ops that work along one axis, or with `onwards` along all from that one on.
void followBeside(Node& node, Tracker& tracker, int64_t named, bool onwards) {
  const BatchAxis at = tracker.only(node);
  const size_t axis = axisIndex(named, tracker.shape(node.input(0)).size());
  if (at.axis == axis || (onwards && at.axis > axis)) refuseMixing();
  tracker.mark(node, at);
}

void followSoftmax(Node& node, Tracker& tracker) {
  const bool flattens = tracker.build().opset() < 13;
  followBeside(node, tracker, node.intAttribute("axis", flattens ? 1 : -1), flattens);
}

void followLayerNorm(Node& node, Tracker& tracker) {
  followBeside(node, tracker, node.intAttribute("axis", -1), true);
}

void followTopK(Node& node, Tracker& tracker) {
  followBeside(node, tracker, node.intAttribute("axis", -1), false);
}

void followCumSum(Node& node, Tracker& tracker) {
  const auto axis = node.ints("", 1);
  if (!axis || axis->size() != 1) refuse("takes its axis at run time");
  followBeside(node, tracker, (*axis)[0], false);
}

void followTrilu(Node& node, Tracker& tracker) { followBeside(node, tracker, -2, true); }

void followOneHot(Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  if (axisIndex(node.intAttribute("axis", -1), tracker.shape(node.output()).size()) <= at.axis) {
    ++at.axis;
  }
  tracker.mark(node, at);
}

void reduceOver(Node& node, Tracker& tracker, const std::vector<int64_t>& axes) {
  const BatchAxis at = tracker.only(node);
  BatchAxis result = at;
  if (axes.empty() && node.intAttribute("noop_with_empty_axes", 0) == 0) refuseMixing();
  for (const int64_t named : axes) {
    const size_t axis = axisIndex(named, tracker.shape(node.input(0)).size());
    if (axis == at.axis) refuseMixing();
    if (axis < at.axis && node.intAttribute("keepdims", 1) == 0) --result.axis;
  }
  tracker.mark(node, result);
}

void followReduce(Node& node, Tracker& tracker) {
  const auto axes = node.ints("axes", 1);
  if (!axes && node.optionalInput(1) != nullptr) refuse("takes its axes at run time");
  reduceOver(node, tracker, axes.value_or(Shape{}));
}

void followArgReduce(Node& node, Tracker& tracker) {
  reduceOver(node, tracker, {node.intAttribute("axis", 0)});
}

// An export of several images is first freed from its size, with the images still coupled.
void followDynamicQuantisation(Node& node, Tracker& tracker) {
  if (tracker.exportBatch() == 1) refuseMixing("takes one range over the whole batch");
  if (node.has(Trait::kMatrixProduct)) return followMatMul(node, tracker);
  if (node.has(Trait::kRecurrent)) return followRecurrent(node, tracker);
  tracker.mark(node.output(), tracker.only(node));
}

}  // namespace

void followFirstAxis(Node& node, Tracker& tracker) {
  if (node.is("MaxPool") && node.outputs().size() > 1 && node.outputs()[1] != nullptr) {
    refuseMixing("gives indices that count through the whole batch");
  }
  std::optional<BatchAxis> at;
  int64_t size = 0;
  for (const Value* input : node.inputs()) {
    const auto here = tracker.find(input);
    if (!here) continue;
    if (here->axis != 0 || (at && at != here)) refuseMixing("needs the batch on its first axis");
    at = here;
    size = tracker.shape(*input)[0];
  }
  for (const Value* output : node.outputs()) {
    if (output != nullptr &&
        (tracker.shape(*output).empty() || tracker.shape(*output)[0] != size)) {
      refuse("gives an output without a batch axis");
    }
  }
  tracker.mark(node, at.value_or(BatchAxis{}));
}

bool hasScalePerAxis(const Node& node, const Tracker& tracker) {
  return node.has(Trait::kQuantised) && elementCount(tracker.shape(node.input(1))) > 1;
}

void addArithmeticRules(Rules& rules) {
  rules.add(followDynamicQuantisation, Trait::kDynamicRange);
  rules.add(followUnary, Trait::kUnary);
  rules.add(followElementwise, Trait::kBroadcasts);
  rules.add(followLayer, Trait::kSpatial);
  rules.add(followReduce, Trait::kReduces);
  rules.add(followRecurrent, Trait::kRecurrent);
  rules.add(followCastLike, {"CastLike"});
  rules.add(followSampler, {"DeformConv", "GridSample"});
  rules.add(followMatMul, {"MatMul", "MatMulInteger", "QLinearMatMul"});
  rules.add(followAttention, {"Attention"});
  rules.add(followGemm, {"Gemm"});
  rules.add(followEinsum, {"Einsum"});
  rules.add(followSoftmax, {"Hardmax", "LogSoftmax", "Softmax"});
  rules.add(followLayerNorm, {"LayerNormalization", "RMSNormalization"});
  rules.add(followTopK, {"LpNormalization", "TopK"});
  rules.add(followCumSum, {"CumSum"});
  rules.add(followTrilu, {"Trilu"});
  rules.add(followOneHot, {"OneHot"});
  rules.add(followArgReduce, {"ArgMax", "ArgMin"});
}

}  // namespace graft::passes::batch
