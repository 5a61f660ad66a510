// How the batch axis passes through ops that move data, and where they hide a fixed batch size.
#include <algorithm>
#include <numeric>

#include "passes/batch/placement.h"
#include "passes/batch/rules.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

constexpr const char* kCuts = "cuts, joins or reorders the batch axis itself";

bool isMultipliedFromTheRight(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const graph::Use& use) {
    return use.index == 0 && use.node->isAnyOf({"Gemm", "MatMul"});
  });
}

// A reshape keeps the number of entries before the batch. With a batch of 1 the place between two
// axes is the end of one and the start of the next. Exporters mean the start, unless a product sums
// over that axis: [T,B,C] becomes [T*B,C] for a linear layer.
BatchAxis afterReshape(const Node& node, Tracker& tracker) {
  const BatchAxis from = tracker.only(node);
  const Shape& shape = tracker.shape(node.output());
  if (from.list != 0) refuse("reshapes a list of rows");
  if (elementCount(shape) == 0) refuse("reshapes an empty tensor");
  const int64_t before = entriesBefore(tracker.shape(node.input(0)), from);
  std::optional<BatchAxis> inside;
  int64_t leading = 1;
  for (size_t axis = 0; axis < shape.size() && before % leading == 0; ++axis) {
    const int64_t outer = before / leading;
    if (outer > 0 && shape[axis] % (outer * tracker.exportBatch()) == 0) {
      const bool summed = inside && axis + 1 == shape.size() && shape[axis] > 1 &&
                          isMultipliedFromTheRight(node.output());
      if (summed) break;
      if (outer == 1) return {axis, 1};
      inside = {axis, outer};
    }
    leading *= shape[axis];
  }
  if (!inside) {
    refuseMixing(fmt::format("spreads the batch over several axes of {}", describe(shape)));
  }
  return *inside;
}

// `sizes` with the entry at `position` scaled from the export's batch to that at run time.
Value* scaledToBatch(Tracker& tracker, Value* sizes, size_t position, size_t length) {
  graph::Builder& build = tracker.build();
  Value* scaled = build.mul(sizes, tracker.batchAt(position, length));
  if (tracker.exportBatch() == 1) return scaled;
  Shape divisors(length, 1);
  divisors[position] = tracker.exportBatch();
  return build.div(scaled, build.ints(divisors));
}

// 0 copies the input's size, and -1 takes what is left.
Value* reshapeTarget(const Node& node, Tracker& tracker, BatchAxis to) {
  graph::Builder& build = tracker.build();
  const BatchAxis from = tracker.only(node);
  const Shape& result = tracker.shape(node.output());
  const bool copies =
      from.axis == to.axis && tracker.shape(node.input(0))[from.axis] == result[to.axis];
  std::optional<Shape> target = node.is("Reshape") ? node.ints("shape", 1) : std::nullopt;
  const bool copiesBatchElsewhere =
      target && from.axis != to.axis && from.axis < target->size() && (*target)[from.axis] == 0;
  if (target && target->size() == result.size() && !copiesBatchElsewhere) {
    if ((*target)[to.axis] == -1) return &node.input(1);
    (*target)[to.axis] = copies ? 0 : -1;
    if (std::ranges::count(*target, -1) <= 1) return build.ints(*target);
  }
  if (!tracker.hasOpenSize()) {
    target = result;
    (*target)[to.axis] = copies ? 0 : -1;
    return build.ints(*target);
  }
  if (!node.is("Reshape") || copiesBatchElsewhere) {
    refuse("mixes the batch with a size that is open too");
  }
  Value* sizes = &node.input(1);
  if (copies && to.axis == 0) {
    return build.concat({build.ints({0}), build.slice(sizes, 0, 1, INT64_MAX)}, 0);
  }
  tracker.needOpset(9);
  return build.where(build.less(sizes, build.ints({0})), sizes,
                     scaledToBatch(tracker, sizes, to.axis, result.size()));
}

void followReshape(Node& node, Tracker& tracker) {
  const BatchAxis at = afterReshape(node, tracker);
  tracker.setInput(node, 1, reshapeTarget(node, tracker, at));
  if (node.intAttribute("allowzero", 0) != 0) {
    tracker.setAttribute(node, graph::intAttribute("allowzero", 0));
  }
  tracker.mark(node, at);
}

void replaceByReshape(Node& node, Tracker& tracker) {
  const BatchAxis at = afterReshape(node, tracker);
  tracker.mark(node, at);
  tracker.replace(node.output(), tracker.build().op("Reshape", {&node.input(0),
                                                                reshapeTarget(node, tracker, at)}));
}

void followSqueeze(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(node.input(0));
  const auto axes = node.ints("axes", 1);
  BatchAxis result = at;
  bool dropsBatch = !axes;
  for (const int64_t named : axes.value_or(Shape{})) {
    const size_t axis = axisIndex(named, shape.size());
    dropsBatch |= axis == at.axis;
    if (axis < at.axis) --result.axis;
  }
  if (!dropsBatch) return tracker.mark(node, result);
  if (!tracker.hasOpenSize() || at != BatchAxis{} || axes != Shape{0} || shape.size() < 2) {
    return replaceByReshape(node, tracker);
  }
  graph::Builder& build = tracker.build();
  Value* rest = build.slice(build.op("Shape", {&node.input(0)}), 0, 2, INT64_MAX);
  tracker.mark(node, at);
  tracker.replace(node.output(),
                  build.op("Reshape", {&node.input(0), build.concat({build.ints({-1}), rest}, 0)}));
}

void followUnsqueeze(Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  const auto named = node.ints("axes", 1);
  if (!named) return replaceByReshape(node, tracker);
  std::vector<size_t> axes;
  for (const int64_t axis : *named) {
    axes.push_back(axisIndex(axis, tracker.shape(node.output()).size()));
  }
  std::ranges::sort(axes);
  // x[0][None]: the batch went into the first axis, and the new one is meant to hold it again.
  if (axes[0] == 0 && at == BatchAxis{} && !tracker.isPlain(node.input(0), at) &&
      canMove(tracker, tracker.shape(node.input(0)))) {
    return replaceByReshape(node, tracker);
  }
  for (const size_t axis : axes) at.axis += axis <= at.axis ? 1 : 0;
  tracker.mark(node, at);
}

void followFlatten(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(node.input(0));
  const int64_t named = node.intAttribute("axis", 1);
  const int64_t split = named < 0 ? named + std::ssize(shape) : named;
  const int64_t before = entriesBefore(shape, at);
  const int64_t rows = tracker.shape(node.output()).at(0);
  if (before == 0 || rows == 0) refuse("reshapes an empty tensor");
  tracker.mark(node,
               std::cmp_less(at.axis, split) ? BatchAxis{0, before} : BatchAxis{1, before / rows});
}

void followTranspose(Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  const auto order = node.ints("perm", SIZE_MAX);
  at.axis = order ? std::ranges::find(*order, static_cast<int64_t>(at.axis)) - order->begin()
                  : tracker.shape(node.input(0)).size() - 1 - at.axis;
  tracker.mark(node, at);
}

// All inputs that have the batch must have it in the same place.
BatchAxis commonAxis(const Node& node, const Tracker& tracker) {
  std::optional<BatchAxis> at;
  for (const Value* input : node.inputs()) {
    const auto here = tracker.find(input);
    if (here && at && here != at) {
      refuseMixing("joins tensors that have the batch in different places");
    }
    if (here) at = here;
  }
  return at.value_or(BatchAxis{});
}

// For ops that work along one axis and pair up the entries of all others.
void followAlongAxis(Node& node, Tracker& tracker) {
  const BatchAxis at = node.is("Split") ? tracker.only(node) : commonAxis(node, tracker);
  const Shape& result = tracker.shape(node.output());
  if (at.axis == axisIndex(node.intAttribute("axis", 0), result.size())) refuseMixing(kCuts);
  const size_t operands = node.is("Split") ? 1 : node.inputs().size();
  for (size_t i = 0; i < operands; ++i) {
    Value& operand = node.input(i);
    const Shape& shape = tracker.shape(operand);
    if (shape.size() != result.size() || shape[at.axis] != result[at.axis]) refuseMixing(kCuts);
    if (!tracker.find(&operand)) tracker.setInput(node, i, tracker.repeated(operand, at));
  }
  tracker.mark(node, at);
}

// TensorFlow exports name every axis, and end the batch axis at its fixed size.
void followSlice(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(node.input(0));
  const Shape axes = slicedAxes(node, tracker);
  const auto named =
      std::ranges::find_if(axes, [&](int64_t a) { return axisIndex(a, shape.size()) == at.axis; });
  if (named == axes.end()) return tracker.mark(node, at);

  const size_t position = named - axes.begin();
  const auto steps = node.optionalInput(4) != nullptr ? node.ints("", 4) : Shape(axes.size(), 1);
  if (at.list != 0 || tracker.shape(node.output())[at.axis] != shape[at.axis] || !steps ||
      steps->size() != axes.size() || (*steps)[position] != 1 ||
      (tracker.hasOpenSize() && !tracker.isPlain(node.input(0), at))) {
    refuseMixing(kCuts);
  }
  tracker.mark(node, at);
  graph::Builder& build = tracker.build();
  for (const auto& [name, input, bound] : {std::tuple{"starts", 1, 0}, {"ends", 2, INT32_MAX}}) {
    Shape bounds = node.ints(name, input).value_or(Shape{});
    const ElementType type = node.optionalInput(input) == nullptr
                                 ? ElementType::kInt64
                                 : tracker.info(node.input(input)).type;
    const auto constant = [&](const Shape& values) {
      const Tensor wide = Tensor::of<int64_t>({std::ssize(values)}, values);
      return build.constant(type == ElementType::kInt32 ? wide.cast(type) : wide);
    };
    if (bounds.size() != axes.size()) {
      Shape open(axes.size(), 0);
      open[position] = bound;
      Value* others = build.mul(&node.input(input), constant(oneHot(position, axes.size(), true)));
      tracker.setInput(node, input, build.add(others, constant(open)));
    } else if (std::exchange(bounds[position], bound) == bound) {
      continue;
    } else if (node.attribute(name) != nullptr) {
      tracker.setAttribute(node, graph::intsAttribute(name, bounds));
    } else {
      tracker.setInput(node, input, constant(bounds));
    }
  }
}

void followGather(Node& node, Tracker& tracker) {
  const size_t axis = axisIndex(node.intAttribute("axis", 0), tracker.shape(node.input(0)).size());
  const auto data = tracker.find(&node.input(0));
  const auto indices = tracker.find(&node.input(1));
  if (indices && !data) {
    return tracker.mark(node, {axis + indices->axis, indices->outer, indices->list});
  }
  if (indices || !data || data->axis == axis) {
    refuseMixing("picks entries with indices that do not say which image they belong to");
  }
  BatchAxis result = *data;
  if (result.axis > axis) result.axis += tracker.shape(node.input(1)).size() - 1;
  tracker.mark(node, result);
}

// For ops that may change the size of any axis.
BatchAxis requireBatchUntouched(const Node& node, Tracker& tracker) {
  BatchAxis at = tracker.only(node);
  const Shape& from = tracker.shape(node.input(0));
  const Shape& to = tracker.shape(node.output());
  const int64_t size = from[at.axis];
  at.axis += to.size() - from.size();
  if (at.axis >= to.size() || to[at.axis] != size) refuseMixing(kCuts);
  tracker.mark(node, at);
  return at;
}

void followTile(Node& node, Tracker& tracker) { requireBatchUntouched(node, tracker); }

void followPad(Node& node, Tracker& tracker) {
  const BatchAxis at = requireBatchUntouched(node, tracker);
  const auto pads = node.optionalInput(3) == nullptr ? node.ints("pads", 1) : std::nullopt;
  if (pads && at.axis < pads->size() && (*pads)[at.axis] != 0) refuseMixing(kCuts);  // a shift
}

void followExpand(Node& node, Tracker& tracker) {
  const BatchAxis at = requireBatchUntouched(node, tracker);
  const Shape& result = tracker.shape(node.output());
  const auto length = static_cast<size_t>(elementCount(tracker.shape(node.input(1))));
  const size_t fromEnd = result.size() - at.axis;
  if (result[at.axis] == 1 || fromEnd > length) return;
  graph::Builder& build = tracker.build();
  const size_t position = length - fromEnd;
  if (auto target = tracker.hasOpenSize()
                        ? node.ints("shape", 1)
                        : Shape(result.end() - static_cast<int64_t>(length), result.end())) {
    target->at(position) = 1;
    return tracker.setInput(node, 1, build.ints(*target));
  }
  Value* others = build.mul(&node.input(1), build.ints(oneHot(position, length, true)));
  tracker.setInput(node, 1, build.add(others, build.ints(oneHot(position, length))));
}

void followResize(Node& node, Tracker& tracker) {
  const BatchAxis at = requireBatchUntouched(node, tracker);
  Value* sizes = node.optionalInput(3);
  if (sizes == nullptr || elementCount(tracker.shape(*sizes)) == 0) return;
  auto position = static_cast<int64_t>(at.axis);
  if (const auto axes = node.ints("axes", SIZE_MAX)) {
    const size_t rank = tracker.shape(node.input(0)).size();
    const auto named =
        std::ranges::find_if(*axes, [&](int64_t a) { return axisIndex(a, rank) == at.axis; });
    if (named == axes->end()) return;
    position = named - axes->begin();
  }
  graph::Builder& build = tracker.build();
  std::vector<Value*> parts = {build.dim(&node.input(0), static_cast<int64_t>(at.axis)),
                               build.slice(sizes, 0, position + 1, INT64_MAX)};
  if (position > 0) parts.insert(parts.begin(), build.slice(sizes, 0, 0, position));
  tracker.setInput(node, 3, build.concat(parts, 0));
}

// `y[..., 0:2] = ...` exports as a ScatterND whose index tuples begin with the image's number.
void followScatterND(Node& node, Tracker& tracker) {
  Value& indices = node.input(1);
  const Shape& shape = tracker.shape(indices);
  if (tracker.find(&indices) || commonAxis(node, tracker) != BatchAxis{} || shape.size() < 2 ||
      shape.back() < 1 || shape[0] != tracker.exportBatch() ||
      !tracker.isPlain(node.input(0), {})) {
    refuse("writes at indices that cannot be told apart by image");
  }
  graph::Builder& build = tracker.build();
  const auto length = static_cast<size_t>(shape.back());
  Shape column(shape.size(), 1);
  column[0] = -1;
  Value* image = build.mul(build.reshape(build.iota(tracker.batchSize()), column),
                           build.ints(oneHot(0, length)));
  Value* within = build.mul(build.slice(&indices, 0, 0, 1), build.ints(oneHot(0, length, true)));
  tracker.setInput(node, 1, build.add(within, image));
  for (const size_t i : {0, 2}) {
    Value& operand = node.input(i);
    if (!tracker.find(&operand)) tracker.setInput(node, i, tracker.repeated(operand, {}));
  }
  tracker.mark(node, {});
}

// What is computed from a shape stays as it was in the export, so the rules see one graph.
void followShape(Node& node, Tracker& tracker) {
  const BatchAxis at = tracker.only(node);
  if (at.list != 0) refuse("measures a list of rows");
  graph::Builder& build = tracker.build();
  const Shape& shape = tracker.shape(node.input(0));
  const auto [begin, end] = shapeRange(node, shape.size());
  if (!tracker.hasOpenSize() || shape.empty()) {
    const auto part = std::span(shape).subspan(begin, end - begin);
    tracker.replace(node.output(), node.is("Size") ? build.intScalar(elementCount(shape))
                                                   : build.ints({part.begin(), part.end()}));
  } else if (at.axis >= begin && at.axis < end) {
    Value* sizes = build.op("Shape", {&node.input(0)}, node.attributes());
    Shape exported(end - begin, 1);
    exported[at.axis - begin] = tracker.exportBatch();
    sizes = build.div(sizes, tracker.batchAt(at.axis - begin, end - begin));
    if (tracker.exportBatch() > 1) sizes = build.mul(sizes, build.ints(exported));
    tracker.replace(node.output(),
                    node.is("Size") ? build.reduce("ReduceProd", sizes, {0}, false) : sizes);
  }
}

}  // namespace

std::pair<size_t, size_t> shapeRange(const Node& node, size_t rank) {
  const auto bound = [&](const char* name, int64_t fallback) {
    const auto count = static_cast<int64_t>(rank);
    const int64_t named = node.intAttribute(name, fallback);
    return static_cast<size_t>(std::clamp<int64_t>(named < 0 ? named + count : named, 0, count));
  };
  const size_t begin = bound("start", 0);
  return {begin, std::max(begin, bound("end", INT64_MAX))};
}

Shape slicedAxes(const Node& node, const Tracker& tracker) {
  if (auto axes = node.ints("axes", 3)) return *std::move(axes);
  if (node.optionalInput(3) != nullptr) refuse("takes its axes at run time");
  const auto* starts = node.attribute("starts");
  Shape axes(starts != nullptr ? starts->ints_size() : elementCount(tracker.shape(node.input(1))));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void addLayoutRules(Rules& rules) {
  rules.add(followAlongAxis, {"Concat", "GatherElements", "Scatter", "ScatterElements", "Split"});
  rules.add(followExpand, {"Expand"});
  rules.add(followFlatten, {"Flatten"});
  rules.add(followGather, {"Gather"});
  rules.add(followPad, {"Pad"});
  rules.add(followReshape, {"Reshape"});
  rules.add(followResize, {"Resize"});
  rules.add(followScatterND, {"ScatterND"});
  rules.add(followShape, graph::Trait::kReadsShape);
  rules.add(followSlice, {"Slice"});
  rules.add(followSqueeze, {"Squeeze"});
  rules.add(followTile, {"Tile", "Upsample"});
  rules.add(followTranspose, {"Transpose"});
  rules.add(followUnsqueeze, {"Unsqueeze"});
}

}  // namespace graft::passes::batch
