// Lists of rows, whose length depends on the image, and indices that depend on it. An index keeps
// counting within its own image; the image's offset is added where the index is used.
#include <algorithm>
#include <cmath>

#include "passes/batch/placement.h"
#include "passes/batch/rules.h"

namespace graft::passes::batch {
namespace {

using graph::Builder;
using graph::Node;
using graph::Value;

void requireFixedSizes(const Tracker& tracker) {
  if (tracker.hasOpenSize()) refuse("gives a number of rows that depends on the image");
}

Value* alongAxis(Builder& build, Value* vector, size_t axis, size_t rank) {
  for (size_t i = axis + 1; i < rank; ++i) vector = build.unsqueeze(vector, 1);
  return vector;
}

// The image of each entry on the batch axis.
Value* ownersOf(Tracker& tracker, Value& value, BatchAxis at) {
  if (at.list != 0) return tracker.list(at.list).owners;
  Builder& build = tracker.build();
  const Shape& shape = tracker.shape(value);
  if (shape.empty() || tracker.isPlain(value, at)) return build.iota(tracker.batchSize());
  if (at.outer != 1) requireFixedSizes(tracker);
  Value* size = build.dim(&value, static_cast<int64_t>(at.axis));
  Value* inner = build.div(size, build.mul(tracker.batchSize(), build.ints({at.outer})));
  Value* block = build.div(build.iota(size), inner);
  return at.outer == 1 ? block : build.op("Mod", {block, tracker.batchSize()});
}

// A tensor with the images one after the other on one axis, and where those of `owners` lie.
struct Stacked {
  Value* data;
  Value* starts;
  Value* counts;
};

Stacked stackOn(Tracker& tracker, Value& value, size_t axis, Value* owners) {
  Builder& build = tracker.build();
  const BatchAxis at = tracker.find(&value).value_or(BatchAxis{});
  if (at.list != 0) {
    if (at.axis != axis) refuse("picks across a list of rows");
    const RowList& list = tracker.list(at.list);
    return {&value, build.gather(list.starts, owners), build.gather(list.counts, owners)};
  }
  Value* data = relocate(tracker, value, {axis});
  Value* count = tracker.hasOpenSize()
                     ? build.div(build.dim(data, static_cast<int64_t>(axis)), tracker.batchSize())
                     : build.ints({tracker.shape(value)[axis]});
  return {data, build.mul(owners, count), count};
}

Value* offsets(Builder& build, Value* indices, const Stacked& stacked, size_t axis, size_t rank) {
  Value* starts = alongAxis(build, stacked.starts, axis, rank);
  Value* ends = build.add(starts, alongAxis(build, stacked.counts, axis, rank));
  return build.where(build.less(indices, build.intScalar(0)), ends, starts);
}

void gatherPerImage(Node& node, Tracker& tracker) {
  Builder& build = tracker.build();
  const auto at = tracker.find(&node.input(1));
  if (!at || !tracker.find(&node.input(0))) refuse("picks from the batch axis");
  const size_t dataRank = tracker.shape(node.input(0)).size();
  const size_t axis = axisIndex(node.intAttribute("axis", 0), dataRank);
  const size_t rank = tracker.shape(node.input(1)).size();
  const Stacked stacked =
      stackOn(tracker, node.input(0), axis, ownersOf(tracker, node.input(1), *at));
  Value* indices = build.cast(&node.input(1), ElementType::kInt64);
  indices = build.add(indices, offsets(build, indices, stacked, at->axis, rank));
  if (rank > 0) {
    tracker.setInput(node, 0, stacked.data);
    tracker.setInput(node, 1, indices);
    return tracker.mark(node, {axis + at->axis, at->outer, at->list});
  }
  Shape order = {static_cast<int64_t>(axis)};
  for (size_t i = 0; i < dataRank; ++i) {
    if (i != axis) order.push_back(static_cast<int64_t>(i));
  }
  Value* picked = build.transpose(build.gather(stacked.data, indices, order[0]), order);
  tracker.replace(node.output(), lower(tracker, picked, tracker.shape(node.output()), {}));
  tracker.mark(node.output(), {});
}

void gatherTuplesPerImage(Node& node, Tracker& tracker) {
  Builder& build = tracker.build();
  Value* indices = &node.input(1);
  const auto at = tracker.find(indices);
  const Shape& shape = tracker.shape(*indices);
  if (!at || at->axis + 1 >= shape.size() || node.intAttribute("batch_dims", 0) != 0) {
    refuse("picks by tuples that lie along the batch axis");
  }
  if (tracker.find(&node.input(0))) {
    const Stacked stacked = stackOn(tracker, node.input(0), 0, ownersOf(tracker, *indices, *at));
    Value* shift = build.mul(offsets(build, indices, stacked, at->axis, shape.size()),
                             build.ints(oneHot(0, shape.back())));
    tracker.setInput(node, 0, stacked.data);
    tracker.setInput(node, 1, build.add(indices, shift));
  }
  tracker.mark(node, *at);
}

// It takes a batch as it is, and numbers the images in its first column.
void followNms(Node& node, Tracker& tracker) {
  requireFixedSizes(tracker);
  Builder& build = tracker.build();
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < 2 ? !tracker.isPlain(node.input(i), {}) : tracker.find(inputs[i]).has_value()) {
      refuse("has a batch or thresholds of its own");
    }
    if (i < 2) inputs[i] = relocate(tracker, node.input(i), {});
  }
  Value* selected = build.op(node.op(), inputs, node.attributes());
  tracker.replace(node.output(), build.mul(selected, build.ints({0, 1, 1})));
  tracker.mark(node.output(),
               {.list = tracker.addList(build.gather(selected, build.intScalar(0), 1))});
}

void followNonZero(Node& node, Tracker& tracker) {
  requireFixedSizes(tracker);
  Builder& build = tracker.build();
  Value& mask = node.input(0);
  const BatchAxis at = tracker.only(node);
  const Shape& shape = tracker.shape(mask);
  if (shape.empty() || (at.list != 0 && at.axis != 0)) refuse("searches across a list of rows");
  Value* found = build.op("NonZero", {at.list != 0 ? &mask : relocate(tracker, mask, {})});
  Value* rows = build.gather(found, build.intScalar(0));
  Value* owners = at.list != 0 ? build.gather(tracker.list(at.list).owners, rows)
                               : build.div(rows, build.ints({std::max<int64_t>(shape[0], 1)}));
  Value* first = build.constant(Tensor::of<int64_t>({std::ssize(shape), 1}, {1}));
  Value* shift = build.mul(first, stackOn(tracker, mask, 0, owners).starts);
  tracker.replace(node.output(), build.sub(found, shift));
  tracker.mark(node.output(), {.axis = 1, .list = tracker.addList(owners)});
}

BatchAxis listIn(const Node& node, const Tracker& tracker) {
  const auto at = tracker.find(&node.input(0));
  if (!at || at->list == 0) refuse("takes a setting that depends on the image");
  return *at;
}

void measureList(Node& node, Tracker& tracker) {
  Builder& build = tracker.build();
  const BatchAxis at = listIn(node, tracker);
  Shape fixed = tracker.shape(node.input(0));
  fixed[at.axis] = 1;
  const auto [begin, end] = shapeRange(node, fixed.size());
  Value* counts = tracker.list(at.list).counts;
  Value* sizes = nullptr;
  if (node.is("Size")) {
    sizes = build.mul(counts, build.ints({elementCount(fixed)}));
  } else {
    fixed[at.axis] = 0;
    sizes = build.mul(build.unsqueeze(counts, 1), build.ints(oneHot(at.axis, fixed.size())));
    sizes = build.slice(build.add(sizes, build.ints(fixed)), 1, static_cast<int64_t>(begin),
                        static_cast<int64_t>(end));
  }
  tracker.replace(node.output(), lower(tracker, sizes, tracker.shape(node.output()), {}));
  tracker.mark(node.output(), {});
}

// The target's -1 must stand for the rows, with the same entries before and after them.
void reshapeList(Node& node, Tracker& tracker) {
  BatchAxis at = listIn(node, tracker);
  const std::span<const int64_t> from = tracker.shape(node.input(0));
  const Shape target = node.ints("shape", 1).value_or(Shape{});
  const size_t axis = std::ranges::find(target, -1) - target.begin();
  if (std::ranges::count_if(target, [](int64_t size) { return size < 1; }) != 1 ||
      axis == target.size() ||
      elementCount(std::span(target).first(axis)) != elementCount(from.first(at.axis)) ||
      elementCount(std::span(target).subspan(axis + 1)) !=
          elementCount(from.subspan(at.axis + 1))) {
    refuse("reshapes a list of rows");
  }
  at.axis = axis;
  tracker.mark(node, at);
}

// Each image's rows are padded to one length, ranked together, and cut to the image's own k.
void rankList(Node& node, Tracker& tracker) {
  Builder& build = tracker.build();
  Value* values = &node.input(0);
  const RowList list = tracker.list(listIn(node, tracker).list);
  const ElementType type = tracker.info(*values).type;
  const auto kAt = tracker.find(node.optionalInput(1));
  if (tracker.shape(*values).size() != 1 || node.optionalInput(1) == nullptr ||
      (kAt && *kAt != BatchAxis{}) ||
      (type != ElementType::kFloat && type != ElementType::kHalf &&
       type != ElementType::kUnknown)) {
    refuse("ranks more than a list of scores");
  }
  Value* k = build.op("Expand", {&node.input(1), tracker.batchSize()});
  Value* keys = build.cast(values, ElementType::kFloat);
  if (node.intAttribute("largest", 1) == 0) keys = build.op("Neg", {keys});
  Value* padded = build.concat({keys, build.constant(Tensor::of<float>({1}, {-INFINITY}))}, 0);
  Value* width = build.add(build.reduce("ReduceMax", list.counts, {0}, true), build.ints({1}));
  Value* columns = build.iota(width);
  Value* places =
      build.where(build.less(columns, build.unsqueeze(list.counts, 1)),
                  build.add(columns, build.unsqueeze(list.starts, 1)), build.dim(keys, 0));
  Value* order = build.topK(build.gather(padded, places), width, 1).second;

  Value* kept = build.op("NonZero", {build.less(columns, build.unsqueeze(k, 1))});
  Value* owners = build.gather(kept, build.intScalar(0));
  Value* indices =
      build.gather(build.reshape(order, {-1}),
                   build.add(build.mul(owners, width), build.gather(kept, build.intScalar(1))));
  tracker.replace(node.output(0),
                  build.gather(values, build.add(indices, build.gather(list.starts, owners))));
  tracker.replace(node.output(1), build.op("Identity", {indices}));
  tracker.mark(node, {.list = tracker.addList(owners)});
}

// Each row meets the operand of its own image.
void broadcastToRows(Node& node, Tracker& tracker) {
  const size_t rank = tracker.shape(node.output()).size();
  std::optional<BatchAxis> rows;
  for (Value* input : node.inputs()) {
    auto at = tracker.find(input);
    if (!at || at->list == 0) continue;
    at->axis += rank - tracker.shape(*input).size();
    if (rows && rows != at) refuse("joins two lists of rows");
    rows = at;
  }
  if (!rows) refuseMixing();
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const auto at = tracker.find(&node.input(i));
    if (at && at->list != 0) continue;
    Shape shape = tracker.shape(node.input(i));
    shape.insert(shape.begin(), rank - shape.size(), 1);
    if (shape[rows->axis] != 1) refuse("joins a list of rows with a tensor of a fixed size");
    if (!at) continue;
    Value* each = lower(tracker, lift(tracker, node.input(i)), shape, {rows->axis});
    tracker.setInput(node, i,
                     tracker.build().gather(each, tracker.list(rows->list).owners,
                                            static_cast<int64_t>(rows->axis)));
  }
  tracker.mark(node, *rows);
}

}  // namespace

void addRowRules(Rules& rules) {
  rules.add(broadcastToRows, graph::Trait::kBroadcasts);
  rules.add(gatherPerImage, {"Gather"});
  rules.add(gatherTuplesPerImage, {"GatherND"});
  rules.add(followNms, {"NonMaxSuppression"});
  rules.add(followNonZero, {"NonZero"});
  rules.add(measureList, graph::Trait::kReadsShape);
  rules.add(reshapeList, {"Reshape"});
  rules.add(rankList, {"TopK"});
}

}  // namespace graft::passes::batch
