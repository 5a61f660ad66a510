// Moving the batch from one place in a tensor to another.
#pragma once

#include "passes/batch/tracker.h"

namespace graft::passes::batch {

/// The number of entries that come before the batch index in row-major order.
int64_t entriesBefore(const Shape& shape, BatchAxis at);

/// Moving takes an export of batch 1 with fixed sizes, and a tensor that is not empty.
bool canMove(const Tracker& tracker, const Shape& shape);

/// [batch, ...] with one image's shape behind, or [1, ...] for a value without the batch. `shape`
/// may be any other with as many entries. These three refuse unless canMove().
graph::Value* lift(Tracker& tracker, graph::Value& value,
                   std::optional<Shape> shape = std::nullopt);
/// The same, but a value without the batch is repeated.
graph::Value* liftToAll(Tracker& tracker, graph::Value& value);
/// The way back, for a tensor that starts with the batch and has the entries of `shape` per image.
graph::Value* lower(Tracker& tracker, graph::Value* lifted, const Shape& shape, BatchAxis at);

/// The value with its batch at `to`. That may be the value itself.
graph::Value* relocate(Tracker& tracker, graph::Value& value, BatchAxis to);

}  // namespace graft::passes::batch
