// The batch sizes at which a model that declares an open batch may begin to fail. An export that
// was traced at 8 or 64 keeps that number in a constant, and runs well on any smaller batch.
#pragma once

#include "passes/batch/dynamic_batch.h"

namespace graft::passes::batch {

/// `axes` are those that grow with the batch.
std::vector<BatchBound> findBounds(const graph::Model& model, const MeasuredShapes& measurement,
                                   const BatchAxes& axes);

}  // namespace graft::passes::batch
