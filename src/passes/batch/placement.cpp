#include "passes/batch/placement.h"

namespace graft::passes::batch {
namespace {

using graph::Value;

void requireMovable(const Tracker& tracker, const Shape& shape) {
  if (!canMove(tracker, shape)) refuse("needs the batch on another axis");
}

}  // namespace

int64_t entriesBefore(const Shape& shape, BatchAxis at) {
  return elementCount(std::span(shape).first(std::min(at.axis, shape.size()))) * at.outer;
}

bool canMove(const Tracker& tracker, const Shape& shape) {
  return tracker.exportBatch() == 1 && !tracker.hasOpenSize() && elementCount(shape) > 0;
}

Value* lift(Tracker& tracker, Value& value, std::optional<Shape> shape) {
  const Shape& own = tracker.shape(value);
  requireMovable(tracker, own);
  graph::Builder& build = tracker.build();
  Value* result = &value;
  if (const auto at = tracker.find(&value)) {
    if (at->list != 0) refuse("works along a list of rows");
    const int64_t before = entriesBefore(own, *at);
    if (before > 1) {
      result = build.transpose(build.reshape(result, {before, -1, elementCount(own) / before}),
                               {1, 0, 2});
    }
  }
  Shape target = std::move(shape).value_or(own);
  target.insert(target.begin(), -1);
  return build.reshape(result, target);
}

Value* liftToAll(Tracker& tracker, Value& value) {
  Value* lifted = lift(tracker, value);
  if (tracker.find(&value)) return lifted;
  tracker.needOpset(8);
  return tracker.build().op("Expand",
                            {lifted, tracker.batchAt(0, tracker.shape(value).size() + 1)});
}

Value* lower(Tracker& tracker, Value* lifted, const Shape& shape, BatchAxis at) {
  requireMovable(tracker, shape);
  graph::Builder& build = tracker.build();
  if (const int64_t before = entriesBefore(shape, at); before > 1) {
    lifted = build.transpose(build.reshape(lifted, {-1, before, elementCount(shape) / before}),
                             {1, 0, 2});
  }
  Shape target = shape.empty() ? Shape{1} : shape;
  target.at(at.axis) = -1;
  return build.reshape(lifted, target);
}

Value* relocate(Tracker& tracker, Value& value, BatchAxis to) {
  const auto at = tracker.find(&value);
  if (!at) return tracker.repeated(value, to);
  return *at == to ? &value : lower(tracker, lift(tracker, value), tracker.shape(value), to);
}

}  // namespace graft::passes::batch
