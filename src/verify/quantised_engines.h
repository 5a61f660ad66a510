// Two right runtimes round a few elements of a quantised layer differently, and each such step
// spreads through all later layers. So a quantised engine is compared layer by layer: each layer of
// the other model takes the engine's own 8-bit inputs.
#pragma once

#include "verify/compare.h"

namespace graft::verify {

/// Nothing unless just one of the two has CPU engines, and those make 8-bit values that the other
/// has too.
std::optional<Verdict> compareByLayers(Side& reference, Side& candidate, const RunPlan& plan,
                                       const Policy& policy);

}  // namespace graft::verify
