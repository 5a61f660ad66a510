// How the batch axis passes through ops that move data, and where they hide a fixed batch size.
#include <algorithm>
#include <numeric>

#include "passes/batch/tracker.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

constexpr const char* kCuts = "cuts, joins or reorders the batch axis itself";

// The number of entries that come before the batch index in row-major order.
int64_t entriesBefore(const Shape& shape, BatchAxis at) {
  return elementCount(std::span(shape).first(at.axis)) * at.outer;
}

// A reshape keeps that number. With a batch of 1 the place between two axes is the end of one and
// the start of the next; exporters mean the start.
BatchAxis afterReshape(const Node& node, Tracker& tracker) {
  const int64_t before = entriesBefore(tracker.shape(node.input(0)), tracker.only(node));
  const Shape& shape = tracker.shape(node.output());
  std::optional<BatchAxis> inside;
  int64_t leading = 1;
  for (size_t axis = 0; axis < shape.size() && leading > 0 && before % leading == 0; ++axis) {
    const int64_t outer = before / leading;
    if (outer > 0 && shape[axis] % (outer * tracker.exportBatch()) == 0) {
      if (outer == 1) return {axis, 1};
      inside = {axis, outer};
    }
    leading *= shape[axis];
  }
  if (!inside) {
    refuse(node, fmt::format("spreads the batch over several axes of {}", describe(shape)));
  }
  return *inside;
}

// 0 copies the input's size, and -1 takes what is left.
Value* reshapeTarget(const Node& node, Tracker& tracker, BatchAxis to) {
  const BatchAxis from = tracker.only(node);
  const Shape& result = tracker.shape(node.output());
  const bool copies =
      from.axis == to.axis && tracker.shape(node.input(0))[from.axis] == result[to.axis];
  std::optional<Shape> target = node.is("Reshape") ? node.ints("shape", 1) : std::nullopt;
  if (target && target->size() == result.size()) {
    if ((*target)[to.axis] == -1) return &node.input(1);
    (*target)[to.axis] = copies ? 0 : -1;
    const bool copiesBatchElsewhere =
        from.axis != to.axis && from.axis < target->size() && (*target)[from.axis] == 0;
    if (std::ranges::count(*target, -1) <= 1 && !copiesBatchElsewhere) {
      return tracker.build().ints(*target);
    }
  }
  if (!tracker.hasOpenSize()) {
    target = result;
    (*target)[to.axis] = copies ? 0 : -1;
    return tracker.build().ints(*target);
  }
  if (target || !node.is("Reshape")) refuse(node, "mixes the batch with a size that is open too");
  // A computed target that merges or splits the batch can only have come from the input's shape.
  if (!copies || to.axis != 0) return &node.input(1);
  graph::Builder& build = tracker.build();
  return build.concat({build.ints({0}), build.slice(&node.input(1), 0, 1, INT64_MAX)}, 0);
}

void followReshape(Node& node, Tracker& tracker) {
  const BatchAxis at = afterReshape(node, tracker);
  tracker.rewriter().setInput(node, 1, reshapeTarget(node, tracker, at));
  if (node.intAttribute("allowzero", 0) != 0) {
    graph::Rewriter::setAttribute(node, graph::intAttribute("allowzero", 0));
  }
  tracker.mark(node, at);
}

void replaceByReshape(Node& node, Tracker& tracker) {
  const BatchAxis at = afterReshape(node, tracker);
  tracker.mark(node, at);
  Value* reshaped =
      tracker.build().op("Reshape", {&node.input(0), reshapeTarget(node, tracker, at)});
  tracker.replace(node.output(), *reshaped);
}

void followSqueeze(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const auto axes = node.ints("axes", 1);
  BatchAxis result = at;
  bool dropsBatch = !axes;
  for (const int64_t named : axes.value_or(Shape{})) {
    const size_t axis = axisIndex(node, named, tracker.shape(node.input(0)).size());
    dropsBatch |= axis == at.axis;
    if (axis < at.axis) --result.axis;
  }
  if (dropsBatch) {
    replaceByReshape(node, tracker);
  } else {
    tracker.mark(node, result);
  }
}

void followUnsqueeze(Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  const auto named = node.ints("axes", 1);
  if (!named) return replaceByReshape(node, tracker);
  std::vector<size_t> axes;
  for (const int64_t axis : *named) {
    axes.push_back(axisIndex(node, axis, tracker.shape(node.output()).size()));
  }
  std::ranges::sort(axes);
  for (const size_t axis : axes) at.axis += axis <= at.axis ? 1 : 0;
  tracker.mark(node, at);
}

void followFlatten(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(node.input(0));
  const int64_t named = node.intAttribute("axis", 1);
  const int64_t split = named < 0 ? named + std::ssize(shape) : named;
  const int64_t before = entriesBefore(shape, at);
  const int64_t rows = std::max<int64_t>(1, tracker.shape(node.output()).at(0));
  tracker.mark(node,
               std::cmp_less(at.axis, split) ? BatchAxis{0, before} : BatchAxis{1, before / rows});
}

void followTranspose(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  size_t axis = tracker.shape(node.input(0)).size() - 1 - at.axis;
  if (const auto order = node.ints("perm", SIZE_MAX)) {
    axis = std::ranges::find(*order, static_cast<int64_t>(at.axis)) - order->begin();
  }
  tracker.mark(node, {axis, at.outer});
}

// All inputs that have the batch must have it in the same place.
BatchAxis commonAxis(const Node& node, const Tracker& tracker) {
  std::optional<BatchAxis> at;
  for (const Value* input : node.inputs()) {
    const auto here = tracker.find(input);
    if (here && at && here != at) {
      refuse(node, "joins tensors that have the batch on different axes");
    }
    if (here) at = here;
  }
  return at.value_or(BatchAxis{});
}

// For ops that work along one axis and pair up the entries of all others.
void followAlongAxis(Node& node, Tracker& tracker) {
  const BatchAxis at = commonAxis(node, tracker);
  if (at.axis ==
      axisIndex(node, node.intAttribute("axis", 0), tracker.shape(node.output()).size())) {
    refuse(node, kCuts);
  }
  const size_t operands = node.is("Split") ? 1 : node.inputs().size();
  for (size_t i = 0; i < operands; ++i) {
    Value& operand = node.input(i);
    if (!tracker.find(&operand)) {
      tracker.rewriter().setInput(node, i, tracker.repeated(node, operand, at.axis));
    }
  }
  tracker.mark(node, at);
}

void followSlice(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(node.input(0));
  if (tracker.shape(node.output())[at.axis] != shape[at.axis]) refuse(node, kCuts);
  tracker.mark(node, at);

  // TensorFlow exports name every axis, and end the batch axis at its fixed size.
  auto axes = node.ints("axes", 3);
  auto ends = node.ints("ends", 2);
  if (!ends || (!axes && node.optionalInput(3) != nullptr)) return;
  if (!axes) {
    axes.emplace(ends->size());
    std::iota(axes->begin(), axes->end(), 0);
  }
  const auto steps = node.ints("steps", 4).value_or(Shape(ends->size(), 1));
  const auto starts = node.ints("starts", 1).value_or(Shape(ends->size(), 0));
  for (size_t i = 0; i < std::min({axes->size(), ends->size(), steps.size(), starts.size()}); ++i) {
    if (axisIndex(node, (*axes)[i], shape.size()) != at.axis) continue;
    if (steps[i] != 1 || starts[i] != 0) refuse(node, kCuts);
    (*ends)[i] = INT32_MAX;
    if (const auto stored = node.optionalInput(2) ? node.input(2).constant() : std::nullopt) {
      const Tensor open = Tensor::of<int64_t>(stored->shape(), *ends).cast(stored->type());
      tracker.rewriter().setInput(node, 2, tracker.build().constant(open));
    } else {
      graph::Rewriter::setAttribute(node, graph::intsAttribute("ends", *ends));
    }
  }
}

void followGather(Node& node, Tracker& tracker) {
  const size_t axis =
      axisIndex(node, node.intAttribute("axis", 0), tracker.shape(node.input(0)).size());
  const auto data = tracker.find(&node.input(0));
  const auto indices = tracker.find(&node.input(1));
  if (indices && !data) return tracker.mark(node, {axis + indices->axis, indices->outer});
  if (indices || !data || data->axis == axis) {
    refuse(node, "picks entries with indices that do not say which image they belong to");
  }
  const size_t indexRank = tracker.shape(node.input(1)).size();
  tracker.mark(node, {data->axis < axis ? data->axis : data->axis + indexRank - 1, data->outer});
}

// For ops that may change the size of any axis.
BatchAxis requireBatchUntouched(const Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  const Shape& from = tracker.shape(node.input(0));
  const Shape& to = tracker.shape(node.output());
  const int64_t size = from[at.axis];
  at.axis += to.size() - from.size();
  if (at.axis >= to.size() || to[at.axis] != size) refuse(node, kCuts);
  tracker.mark(node, at);
  return at;
}

void followPadOrTile(Node& node, Tracker& tracker) { requireBatchUntouched(node, tracker); }

void followExpand(Node& node, Tracker& tracker) {
  const BatchAxis at = requireBatchUntouched(node, tracker);
  Shape target = tracker.shape(node.output());
  if (target[at.axis] == 1 || (tracker.hasOpenSize() && !node.input(1).constant())) return;
  target = node.ints("shape", 1).value_or(target);
  const size_t fromEnd = tracker.shape(node.output()).size() - at.axis;
  if (fromEnd > target.size()) return;
  target[target.size() - fromEnd] = 1;
  tracker.rewriter().setInput(node, 1, tracker.build().ints(target));
}

void followResize(Node& node, Tracker& tracker) {
  const BatchAxis at = requireBatchUntouched(node, tracker);
  Value* sizes = node.optionalInput(3);
  if (sizes == nullptr || elementCount(tracker.shape(*sizes)) == 0) return;
  auto position = static_cast<int64_t>(at.axis);
  if (const auto axes = node.ints("axes", SIZE_MAX)) {
    const size_t rank = tracker.shape(node.input(0)).size();
    const auto named =
        std::ranges::find_if(*axes, [&](int64_t a) { return axisIndex(node, a, rank) == at.axis; });
    if (named == axes->end()) return;
    position = named - axes->begin();
  }
  graph::Builder& build = tracker.build();
  std::vector<Value*> parts = {build.dim(&node.input(0), static_cast<int64_t>(at.axis)),
                               build.slice(sizes, 0, position + 1, INT64_MAX)};
  if (position > 0) parts.insert(parts.begin(), build.slice(sizes, 0, 0, position));
  tracker.rewriter().setInput(node, 3, build.concat(parts, 0));
}

// `y[..., 0:2] = ...` exports as a ScatterND whose index tuples begin with the image's number.
void followScatterND(Node& node, Tracker& tracker) {
  Value& indices = node.input(1);
  const Shape& shape = tracker.shape(indices);
  if (tracker.find(&indices) || commonAxis(node, tracker) != BatchAxis{} || shape.size() < 2 ||
      shape.back() < 1 || shape[0] != tracker.exportBatch() ||
      !tracker.isPlain(node.input(0), {})) {
    refuse(node, "writes at indices that cannot be told apart by image");
  }
  graph::Builder& build = tracker.build();
  Shape column(shape.size(), 1);
  column[0] = -1;
  Shape firstOfTuple(shape.back(), 0);
  firstOfTuple[0] = 1;
  Value* image = build.op(
      "Mul", {build.reshape(build.iota(tracker.batchSize()), column), build.ints(firstOfTuple)});
  tracker.rewriter().setInput(node, 1, build.op("Add", {build.slice(&indices, 0, 0, 1), image}));
  for (const size_t i : {0, 2}) {
    Value& operand = node.input(i);
    if (!tracker.find(&operand)) {
      tracker.rewriter().setInput(node, i, tracker.repeated(node, operand, 0));
    }
  }
  tracker.mark(node, {});
}

// What is computed from a shape stays as it was in the export, so the rules see one fixed graph.
void freezeShape(Node& node, Tracker& tracker) {
  if (tracker.hasOpenSize()) return;
  const Shape& shape = tracker.shape(node.input(0));
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t named = node.intAttribute(name, fallback);
    return std::clamp<int64_t>(named < 0 ? named + std::ssize(shape) : named, 0, std::ssize(shape));
  };
  const int64_t start = bound("start", 0);
  const Shape part(shape.begin() + start, shape.begin() + std::max(start, bound("end", INT64_MAX)));
  tracker.replace(node.output(), *tracker.build().ints(part));
}

}  // namespace

void addLayoutRules(Rules& rules) {
  rules.insert({{"Concat", followAlongAxis},
                {"Expand", followExpand},
                {"Flatten", followFlatten},
                {"Gather", followGather},
                {"GatherElements", followAlongAxis},
                {"Pad", followPadOrTile},
                {"Reshape", followReshape},
                {"Resize", followResize},
                {"ScatterElements", followAlongAxis},
                {"ScatterND", followScatterND},
                {"Shape", freezeShape},
                {"Slice", followSlice},
                {"Split", followAlongAxis},
                {"Squeeze", followSqueeze},
                {"Tile", followPadOrTile},
                {"Transpose", followTranspose},
                {"Unsqueeze", followUnsqueeze},
                {"Upsample", followPadOrTile}});
}

}  // namespace graft::passes::batch
