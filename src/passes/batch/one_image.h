// An export of several images may treat each on its own, as an unrolled loop or a table of offsets
// does. No rule follows that, so it is first cut down to one image.
#pragma once

#include "passes/measure.h"

namespace graft::passes::batch {

/// Makes it a model of batch 1. The nodes from the first stuck one on get copies of that image in
/// all their places, and the first copy's results go out. Returns the number of those nodes.
/// Returns 0, and changes nothing, if a run shows that a result depends on an image's place or
/// neighbours.
size_t cutToOneImage(graph::Model& model, const MeasuredShapes& measurement);

}  // namespace graft::passes::batch
