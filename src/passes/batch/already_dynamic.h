#pragma once

#include "passes/batch/dynamic_batch.h"

namespace graft::passes::batch {

/// A symbolic batch may stand over constant Reshapes, or over maths that couples the images. This
/// finds a fault unless the model takes another size and each output then grows on one axis. The
/// axes are those that grow. Larger batches are judged by the bounds that its constants set.
BatchDiagnosis tryAnotherSize(const graph::Model& model, const MeasuredShapes& measurement);

}  // namespace graft::passes::batch
