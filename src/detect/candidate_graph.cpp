#include "detect/candidate_graph.h"

#include <algorithm>

#include "detect/boxes.h"
#include "detect/overlaps.h"
#include "graph/shapes.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::intAttribute;
using graph::Value;

// Also turns NaN into 0.
Value* zeroUnlessAbove(Builder& build, Value* value, float threshold) {
  return build.op("Where", {build.op("Greater", {value, build.floatScalar(threshold)}), value,
                            build.floatScalar(0)});
}

Value* offGrid(Builder& build, Value* raw, Value* grid) {
  if (grid == nullptr) return raw;
  Value* centre = build.add(build.slice(raw, 2, 0, 2), build.slice(grid, 1, 0, 2));
  Value* size = build.op("Exp", {build.slice(raw, 2, 2, 4)});
  return build.mul(build.concat({centre, size}, 2), build.slice(grid, 1, 2, 3));
}

// The `limit` best of [B,total], or all of them, and their places. TensorRT's TopK gives no more
// than kTensorRtTopK, so each step takes that many and strikes them out. Where `total` is open, a
// step may repeat places, with a score of 0.
std::pair<Value*, Value*> topInSteps(Builder& build, Value* scores, int64_t total, int64_t limit) {
  if (total != kDynamic) limit = std::min(limit, total);
  const int64_t step = limit > kLargestSteppedTopK ? limit : kTensorRtTopK;
  std::vector<Value*> best;
  std::vector<Value*> places;
  for (int64_t taken = 0; taken < limit; taken += step) {
    if (taken > 0) {
      Value* zeros = build.filled(build.op("Shape", {places.back()}), 0);
      scores =
          build.op("ScatterElements", {scores, places.back(), zeros}, {intAttribute("axis", 1)});
    }
    Value* count = build.ints({std::min(step, limit - taken)});
    if (total == kDynamic) count = build.minimum(build.dim(scores, 1), count);
    const auto [values, indices] = build.topK(scores, count, 1);
    best.push_back(values);
    places.push_back(indices);
  }
  return {build.concat(best, 1), build.concat(places, 1)};
}

}  // namespace

Value* gatherRows(Builder& build, Value* rows, Value* indices, int64_t width) {
  return build.gatherElements(
      rows, build.op("Expand", {build.unsqueeze(indices, 2), build.ints({width})}), 1);
}

Value* zeroRows(Builder& build, Value* like, Value* count, const Shape& row) {
  std::vector<Value*> sizes = {build.dim(like, 0), count};
  if (!row.empty()) sizes.push_back(build.ints(row));
  return build.filled(build.concat(sizes, 0), 0);
}

Value* gatherExtras(Builder& build, Value* tensor, const Head& head, Value* indices) {
  const int64_t count = head.extras.count;
  Value* all = build.slice(tensor, head.channelsFirst ? 1 : 2, head.firstExtra(), head.channels());
  Value* picked = nullptr;
  if (head.channelsFirst) {
    Value* columns = build.op("Expand", {build.unsqueeze(indices, 1), build.ints({count, 1})});
    picked = build.transpose(build.gatherElements(all, columns, 2), {0, 2, 1});
  } else {
    picked = gatherRows(build, all, indices, count);
  }
  return head.type == ElementType::kFloat ? picked : build.cast(picked, ElementType::kFloat);
}

// "Keep what no kept box suppresses", repeated until nothing changes, ends in the greedy result:
// after n rounds the first n boxes are settled. A few rounds usually do.
Value* rotatedSurvivors(Builder& build, Value* boxes, Value* valid, Value* labels, float iou) {
  using enum ElementType;
  // Only as many rows as the fullest image has, and at least one, enter the matrix.
  Value* maximum =
      build.reduce("ReduceMax", build.reduce("ReduceSum", valid, {1}, false), {0}, true);
  Value* count = build.cast(build.op("Max", {maximum, build.floatScalar(1)}), kInt64);
  const auto first = [&](Value* v) { return build.slice(v, 1, build.ints({0}), count); };
  Value* ranks = build.iota(count);
  const BoxTerms terms = termsOf(build, first(boxes), 5);
  const auto along = [&](int64_t axis) {
    return terms.map([&](Value* term) { return build.unsqueeze(term, axis); });
  };
  Value* hits =
      build.op("And", {build.less(build.floatScalar(iou), overlapsOf(build, along(2), along(1))),
                       build.less(build.unsqueeze(ranks, 1), ranks)});
  if (labels != nullptr) {
    Value* own = first(labels);
    hits = build.op("And",
                    {hits, build.op("Equal", {build.unsqueeze(own, 2), build.unsqueeze(own, 1)})});
  }
  Value* matrix = build.cast(hits, kFloat);
  Value* start = build.unsqueeze(first(valid), 1);

  graph::Rewriter& rewriter = build.rewriter();
  Value* yes = build.constant(Tensor::of<uint8_t>({}, {1}).cast(kBool));
  graph::Node& loop = rewriter.add({"Loop", {build.gather(count, build.intScalar(0)), yes, start}});
  graph::Graph& main = rewriter.enter(rewriter.addNested(loop, "body"));
  const onnx::TypeProto mask = graph::tensorType(kFloat, {kDynamic, 1, kDynamic});
  rewriter.addInput(graph::tensorType(kInt64, {}));
  rewriter.addInput(graph::tensorType(kBool, {}));
  Value* kept = &rewriter.addInput(mask);
  Value* free = build.less(build.op("MatMul", {kept, matrix}), build.floatScalar(0.5F));
  Value* next = build.mul(start, build.cast(free, kFloat));
  Value* change =
      build.reduce("ReduceMax", build.op("Abs", {build.sub(next, kept)}), {0, 1, 2}, false);
  rewriter.addOutput(*build.less(build.floatScalar(0), change), graph::tensorType(kBool, {}));
  rewriter.addOutput(*next, mask);
  rewriter.enter(main);
  return build.concat(
      {build.squeeze(&loop.output(), 1), build.slice(valid, 1, count, build.ints({INT32_MAX}))}, 1);
}

CandidateGraph addCandidates(Builder& build, Value* tensor, Value* grid, const Head& head,
                             const NmsPlan& plan) {
  if (head.type != ElementType::kFloat) tensor = build.cast(tensor, ElementType::kFloat);
  const int64_t axis = head.channelsFirst ? 1 : 2;
  const auto channelsLast = [&](Value* v) {
    return head.channelsFirst ? build.transpose(v, {0, 2, 1}) : v;
  };
  CandidateGraph result{.count = head.boxes, .classes = head.classes};
  Value* centres = offGrid(build, channelsLast(build.slice(tensor, axis, 0, 4)), grid);
  if (head.isRotated()) {
    Value* angles = channelsLast(build.slice(tensor, axis, head.channels() - 1, head.channels()));
    std::tie(result.boxes, result.width) = std::pair(build.concat({centres, angles}, 2), 5);
  } else {
    result.boxes = centresToCorners(build, centres);
  }

  Value* scores = build.slice(tensor, axis, head.firstClass(), head.firstExtra());
  if (!plan.multiLabel) {
    Value* best =
        build.op("ArgMax", {scores}, {intAttribute("axis", axis), intAttribute("keepdims", 1)});
    scores = build.gatherElements(scores, best, axis);
    result.labels = build.reshape(best, {0, -1});
  }
  if (head.kind->objectness) {
    scores = build.op(
        "Mul", {scores, zeroUnlessAbove(build, build.slice(tensor, axis, 4, 5), plan.confidence)});
  }
  result.scores = plan.multiLabel ? channelsLast(scores) : build.reshape(scores, {0, -1});
  if (!plan.multiLabel || plan.topK > 0 || plan.ranked || plan.exhaustive) {
    result.scores = zeroUnlessAbove(build, result.scores, plan.confidence);
  }
  // An agnostic NMS needs a label for each candidate, which taking the best gives.
  const bool cuts = result.total() == kDynamic || plan.topK < result.total() ||
                    (plan.agnostic && plan.multiLabel);
  return plan.topK > 0 && cuts ? takeBest(build, result, plan.topK) : result;
}

CandidateGraph takeBest(Builder& build, const CandidateGraph& from, int64_t limit) {
  Value* flat = from.labels != nullptr ? from.scores : build.reshape(from.scores, {0, -1});
  const auto [scores, places] = topInSteps(build, flat, from.total(), limit);
  CandidateGraph best = takeAt(build, from, scores, places);
  if (from.count != kDynamic) best.count = std::min(limit, from.total());
  best.sortedUpTo = limit;
  return best;
}

CandidateGraph takeAt(Builder& build, const CandidateGraph& from, Value* scores, Value* indices) {
  CandidateGraph best{
      .scores = scores, .width = from.width, .count = kDynamic, .classes = from.classes};
  if (from.labels != nullptr) {
    best.labels = build.gatherElements(from.labels, indices, 1);
  } else {
    Value* classes = build.intScalar(from.classes);
    Value* box = build.op("Div", {indices, classes});
    best.labels = build.op("Sub", {indices, build.op("Mul", {box, classes})});
    indices = box;
  }
  best.boxes = gatherRows(build, from.boxes, indices, from.width);
  best.indices = from.indices != nullptr ? build.gatherElements(from.indices, indices, 1) : indices;
  return best;
}

Value* scoresByClass(Builder& build, const CandidateGraph& candidates, bool classesFirst) {
  if (candidates.labels == nullptr) {
    return classesFirst ? build.transpose(candidates.scores, {0, 2, 1}) : candidates.scores;
  }
  const int64_t axis = classesFirst ? 1 : 2;
  Value* scores = build.unsqueeze(candidates.scores, axis);
  if (candidates.classes == 1) return scores;
  Shape growth = {1, 1, 1};
  growth[axis] = candidates.classes;
  Value* zeros =
      build.filled(build.op("Mul", {build.op("Shape", {scores}), build.ints(growth)}), 0);
  return build.op("ScatterElements", {zeros, build.unsqueeze(candidates.labels, axis), scores},
                  {intAttribute("axis", axis)});
}

}  // namespace graft::detect
