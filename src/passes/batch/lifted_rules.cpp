// For an op that works along the axis where the batch lies. In an export of one image that axis
// belongs to the image, so the batch gets a new first axis and the op runs one axis further in.
#include <algorithm>
#include <numeric>

#include "passes/batch/placement.h"
#include "passes/batch/rules.h"

namespace graft::passes::batch {
namespace {

using graph::Attribute;
using graph::Node;
using graph::Trait;
using graph::Value;
using Values = std::vector<Value*>;

void give(Value& output, Value* lifted, Tracker& tracker) {
  tracker.replace(output, lower(tracker, lifted, tracker.shape(output), {}));
  tracker.mark(output, {});
}

// A copy of the node whose first inputs are `inputs`, and which has the attribute `changed`.
void rerun(Node& node, Tracker& tracker, Values inputs,
           const std::optional<Attribute>& changed = {}) {
  for (Value* setting : node.inputs().subspan(std::min(inputs.size(), node.inputs().size()))) {
    if (tracker.find(setting)) refuse("takes a setting or weight that depends on the image");
    inputs.push_back(setting);
  }
  Node& copy = tracker.rewriter().add(
      {node.op(), std::move(inputs), node.attributes(), node.outputs().size(), node.domain()});
  if (changed) graph::Rewriter::setAttribute(copy, *changed);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.outputs()[i] != nullptr) give(node.output(i), &copy.output(i), tracker);
  }
}

int64_t shifted(int64_t axis) { return axis < 0 ? axis : axis + 1; }

Shape shifted(Shape axes) {
  for (int64_t& axis : axes) axis = shifted(axis);
  return axes;
}

Attribute shiftedAxis(const Node& node, int64_t fallback) {
  return graph::intAttribute("axis", shifted(node.intAttribute("axis", fallback)));
}

Value* liftFirst(const Node& node, Tracker& tracker) {
  tracker.only(node);
  return lift(tracker, node.input(0));
}

// Lifted, with ones in front so that one image's shape has this rank.
Value* liftToRank(Tracker& tracker, Value& value, size_t rank) {
  if (!tracker.find(&value)) return &value;
  Shape shape = tracker.shape(value);
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return lift(tracker, value, shape);
}

void liftUnary(Node& node, Tracker& tracker) {
  const bool perAxis = hasScalePerAxis(node, tracker);
  if (node.intAttribute("block_size", 0) != 0) refuse("has its scales in blocks");
  rerun(node, tracker, {liftFirst(node, tracker)},
        perAxis ? std::optional(shiftedAxis(node, 1)) : std::nullopt);
}

void liftElementwise(Node& node, Tracker& tracker) {
  Values inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    inputs.push_back(liftToRank(tracker, node.input(i), tracker.shape(node.output()).size()));
  }
  if (node.is("PRelu")) tracker.only(node);  // its slope cannot be the larger operand
  rerun(node, tracker, inputs);
}

void liftMatMul(Node& node, Tracker& tracker) {
  std::array<Shape, 2> shapes = {tracker.shape(node.input(0)), tracker.shape(node.input(1))};
  if (shapes[1].size() == 1) shapes[1].push_back(1);
  const size_t rank = std::max({shapes[0].size(), shapes[1].size(), size_t{2}});
  Values inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    shapes[i].insert(shapes[i].begin(), rank - shapes[i].size(), 1);
    inputs.push_back(lift(tracker, node.input(i), shapes[i]));
  }
  rerun(node, tracker, inputs);
}

void liftGemm(Node& node, Tracker& tracker) {
  const ElementType type = tracker.info(node.output()).type;
  if (!isFloating(type)) refuse("is not in floating point");
  graph::Builder& build = tracker.build();
  const auto operand = [&](size_t index, const char* flag) {
    Value* lifted = lift(tracker, node.input(index));
    return node.intAttribute(flag, 0) != 0 ? build.transpose(lifted, {0, 2, 1}) : lifted;
  };
  const auto scaled = [&](Value* value, const char* factor) {
    const Tensor number = Tensor::of<float>({}, {node.floatAttribute(factor, 1)});
    if (number.values<float>()[0] == 1) return value;
    return build.mul(value, build.constant(number.cast(type)));
  };
  Value* result = scaled(build.op("MatMul", {operand(0, "transA"), operand(1, "transB")}), "alpha");
  if (Value* bias = node.optionalInput(2)) {
    result = build.add(result, scaled(liftToRank(tracker, *bias, 2), "beta"));
  }
  give(node.output(), result, tracker);
}

// A layer has a batch axis of its own, which takes ours too.
void liftLayer(Node& node, Tracker& tracker) {
  tracker.only(node);
  if (node.outputs().size() > 1 || tracker.shape(node.input(0)).empty() ||
      tracker.shape(node.output()).at(0) != tracker.shape(node.input(0))[0]) {
    refuse("gives more than a feature map");
  }
  tracker.setInput(node, 0, relocate(tracker, node.input(0), {}));
  if (Value* sizes = node.is("Resize") ? node.optionalInput(3) : nullptr;
      sizes != nullptr && elementCount(tracker.shape(*sizes)) > 0) {
    if (node.attribute("axes") != nullptr) refuse("resizes named axes");
    const size_t rank = tracker.shape(node.output()).size();
    tracker.setInput(node, 3, tracker.build().mul(sizes, tracker.batchAt(0, rank)));
  }
  tracker.mark(node, {});
}

void liftAlongAxis(Node& node, Tracker& tracker) {
  int64_t fallback = node.isAnyOf({"ArgMax", "ArgMin", "Gather", "Split"}) ? 0 : -1;
  if (node.isAnyOf({"Hardmax", "LogSoftmax", "Softmax"}) && tracker.build().opset() < 13) {
    fallback = 1;
  }
  rerun(node, tracker, {liftFirst(node, tracker)}, shiftedAxis(node, fallback));
}

void liftJoin(Node& node, Tracker& tracker) {
  Values inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.is("Concat") && elementCount(tracker.shape(node.input(i))) == 0 &&
        !tracker.find(&node.input(i))) {
      continue;
    }
    inputs.push_back(liftToAll(tracker, node.input(i)));
  }
  if (!node.is("Concat")) return rerun(node, tracker, inputs, shiftedAxis(node, 0));
  give(node.output(), tracker.build().concat(inputs, shifted(node.intAttribute("axis", 0))),
       tracker);
}

void liftReshape(Node& node, Tracker& tracker) {
  give(node.output(), liftFirst(node, tracker), tracker);
}

void liftReduce(Node& node, Tracker& tracker) {
  std::optional<Shape> axes = node.ints("axes", 1);
  if (!axes && node.optionalInput(1) != nullptr) refuse("takes its axes at run time");
  if (!axes || axes->empty()) {
    axes.emplace(tracker.shape(node.input(0)).size());
    std::iota(axes->begin(), axes->end(), 0);
  }
  if (axes->empty() || node.intAttribute("noop_with_empty_axes", 0) != 0) refuse("reduces no axis");
  give(node.output(),
       tracker.build().reduce(node.op(), liftFirst(node, tracker), shifted(*axes), true), tracker);
}

void liftCumSum(Node& node, Tracker& tracker) {
  const auto axis = node.ints("", 1);
  if (!axis || axis->size() != 1) refuse("takes its axis at run time");
  rerun(node, tracker, {liftFirst(node, tracker), tracker.build().intScalar(shifted((*axis)[0]))});
}

void liftSlice(Node& node, Tracker& tracker) {
  const Shape axes = shifted(slicedAxes(node, tracker));
  Value* data = liftFirst(node, tracker);
  if (node.attribute("starts") != nullptr) {
    return rerun(node, tracker, {data}, graph::intsAttribute("axes", axes));
  }
  Tensor list = Tensor::of<int64_t>({std::ssize(axes)}, axes);
  if (tracker.info(node.input(1)).type == ElementType::kInt32) {
    list = list.cast(ElementType::kInt32);
  }
  rerun(node, tracker, {data, &node.input(1), &node.input(2), tracker.build().constant(list)});
}

void liftPad(Node& node, Tracker& tracker) {
  std::optional<Shape> pads = node.ints("pads", 1);
  if (!pads || node.optionalInput(3) != nullptr) refuse("takes its pads at run time");
  pads->insert(pads->begin() + std::ssize(*pads) / 2, 0);
  pads->insert(pads->begin(), 0);
  Value* data = liftFirst(node, tracker);
  if (node.attribute("pads") != nullptr) {
    return rerun(node, tracker, {data}, graph::intsAttribute("pads", *pads));
  }
  rerun(node, tracker, {data, tracker.build().ints(*pads)});
}

void liftTile(Node& node, Tracker& tracker) {
  graph::Builder& build = tracker.build();
  rerun(node, tracker,
        {liftFirst(node, tracker), build.concat({build.ints({1}), &node.input(1)}, 0)});
}

void liftExpand(Node& node, Tracker& tracker) {
  tracker.only(node);
  rerun(node, tracker, {liftToRank(tracker, node.input(0), tracker.shape(node.output()).size())});
}

// Each index tuple gets its image's number in front.
void liftTuples(Node& node, Tracker& tracker) {
  if (node.intAttribute("batch_dims", 0) != 0) refuse("has batch dimensions of its own");
  graph::Builder& build = tracker.build();
  Values inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    inputs.push_back(liftToAll(tracker, node.input(i)));
  }
  Shape tuples = tracker.shape(node.input(1));
  if (tuples.empty() || inputs.size() < 2) refuse("has no index tuples");
  tuples.back() = 1;
  Shape column(tuples.size() + 1, 1);
  column[0] = -1;
  Value* image = build.reshape(build.iota(tracker.batchSize()), column);
  inputs[1] = build.concat({build.op("Expand", {image, build.ints(tuples)}), inputs[1]}, -1);
  rerun(node, tracker, inputs);
}

}  // namespace

void addLiftedRules(Rules& rules) {
  rules.add(liftUnary, Trait::kUnary);
  rules.add(liftElementwise, Trait::kBroadcasts);
  rules.add(liftLayer, Trait::kSpatial | Trait::kResizes);
  rules.add(liftReduce, Trait::kReduces);
  rules.add(liftAlongAxis, Trait::kNormalises);
  rules.add(liftReshape, Trait::kView);
  rules.add(liftUnary, {"Trilu"});
  rules.add(liftMatMul, {"MatMul", "MatMulInteger"});
  rules.add(liftGemm, {"Gemm"});
  rules.add(liftAlongAxis, {"ArgMax", "ArgMin", "Gather", "Split", "TopK"});
  rules.add(liftJoin, {"Concat", "GatherElements", "Scatter", "ScatterElements"});
  rules.add(liftCumSum, {"CumSum"});
  rules.add(liftSlice, {"Slice"});
  rules.add(liftPad, {"Pad"});
  rules.add(liftTile, {"Tile"});
  rules.add(liftExpand, {"Expand"});
  rules.add(liftTuples, {"GatherND", "ScatterND"});
}

}  // namespace graft::passes::batch
