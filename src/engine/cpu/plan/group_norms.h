// Exporters spell a group normalisation as Reshape, InstanceNormalization and Reshape, and then
// perhaps Mul and Add. As one node, it can leave a map channels-last.
#pragma once

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

/// The inputs of such a node, after InstanceNormalization's three. The last two are constants, and
/// may be absent. Its attribute `allowzero` has an entry for each Reshape.
enum GroupNormInput : uint8_t { kGroupedShape = 3, kResultShape, kFactor, kTerm };

void joinGroupNorms(Subgraph& graph);

}  // namespace graft::engine::cpu
