#pragma once

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

/// A detector's neck enlarges a map, joins it with another, and mixes the channels with a 1x1
/// convolution. This mixes the small map's channels first, and adds the enlarged result to the
/// rest. The layers are fused, and not yet packed.
void hoistAboveResize(Subgraph& graph);

}  // namespace graft::engine::cpu
