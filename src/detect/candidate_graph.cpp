#include "detect/candidate_graph.h"

#include <algorithm>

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

Value* toCorners(Builder& build, Value* raw, Value* grid) {
  Value* centre = build.slice(raw, 2, 0, 2);
  Value* size = build.slice(raw, 2, 2, 4);
  if (grid != nullptr) {
    Value* stride = build.slice(grid, 1, 2, 3);
    centre = build.op("Mul", {build.op("Add", {centre, build.slice(grid, 1, 0, 2)}), stride});
    size = build.op("Mul", {build.op("Exp", {size}), stride});
  }
  Value* half = build.op("Mul", {size, build.floatScalar(0.5F)});
  return build.concat({build.op("Sub", {centre, half}), build.op("Add", {centre, half})}, 2);
}

}  // namespace

Value* gatherBoxes(Builder& build, Value* boxes, Value* indices) {
  Value* column = build.unsqueeze(indices, 2);
  return build.gatherElements(boxes, build.concat({column, column, column, column}, 2), 1);
}

CandidateGraph addCandidates(Builder& build, Value* tensor, Value* grid, const Head& head,
                             const NmsPlan& plan) {
  if (head.type != ElementType::kFloat) tensor = build.cast(tensor, ElementType::kFloat);
  const int64_t axis = head.channelsFirst ? 1 : 2;
  const auto channelsLast = [&](Value* v) {
    return head.channelsFirst ? build.transpose(v, {0, 2, 1}) : v;
  };
  CandidateGraph result{.count = head.boxes, .classes = head.classes};
  result.boxes = toCorners(build, channelsLast(build.slice(tensor, axis, 0, 4)), grid);

  Value* scores = build.slice(tensor, axis, head.firstClass(), head.channels());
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
  if (!plan.multiLabel || plan.topK > 0) {
    result.scores = zeroUnlessAbove(build, result.scores, plan.confidence);
  }
  return plan.topK > 0 ? takeBest(build, result, plan.topK) : result;
}

CandidateGraph takeBest(Builder& build, const CandidateGraph& from, int64_t limit) {
  Value* scores = from.labels != nullptr ? from.scores : build.reshape(from.scores, {0, -1});
  CandidateGraph best{.count = kDynamic, .classes = from.classes};
  Value* count = nullptr;
  if (from.count == kDynamic) {
    Value* available = build.dim(scores, 1);
    Value* wanted = build.ints({limit});
    count = build.op("Where", {build.op("Less", {available, wanted}), available, wanted});
  } else {
    best.count = std::min(limit, from.count * (from.labels != nullptr ? 1 : from.classes));
    count = build.ints({best.count});
  }
  const graph::Node& top =
      build.rewriter().add({"TopK", {scores, count}, {intAttribute("axis", 1)}, 2});
  best.scores = &top.output(0);
  Value* indices = &top.output(1);
  if (from.labels != nullptr) {
    best.labels = build.gatherElements(from.labels, indices, 1);
  } else {
    Value* classes = build.intScalar(from.classes);
    Value* box = build.op("Div", {indices, classes});
    best.labels = build.op("Sub", {indices, build.op("Mul", {box, classes})});
    indices = box;
  }
  best.boxes = gatherBoxes(build, from.boxes, indices);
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
