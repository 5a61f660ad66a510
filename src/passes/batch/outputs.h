// What the caller of a model with a dynamic batch sees: its outputs, and the declared shapes.
#pragma once

#include <map>
#include <string>

#include "passes/batch/tracker.h"

namespace graft::passes::batch {

/// Puts the images of each output one after the other on its first axis, unless the user names
/// another, the graph has moved the batch to an axis of its own, or it is state for the next call.
void straightenOutputs(Tracker& tracker);

/// The batch axis of an input that takes this value back as its state, unless that is the first.
std::optional<size_t> axisOfState(Tracker& tracker, const graph::Value& value);

/// Whether an output of the model holds the number of rows of this value.
bool hasCountOutput(const graph::Model& model, const graph::Value& rows);

/// Adds an output with the count of each image's rows, and returns its name.
std::string addCountOutput(Tracker& tracker, const std::string& rows, graph::Value& counts);

/// Declares the batch as `size`, which may be kDynamic. Declared shapes may be stale, so with
/// `sizesAreFixed` the other sizes are written anew too.
void declareBatch(graph::Rewriter& rewriter, const MeasuredShapes& measurement,
                  const BatchAxes& axes, int64_t size, bool sizesAreFixed);

}  // namespace graft::passes::batch
