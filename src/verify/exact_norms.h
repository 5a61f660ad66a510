// ORT sums an InstanceNormalization in float32, one element after the other. On a map of a million
// pixels that is off in the third digit, so it cannot judge a kernel that sums better.
#pragma once

#include <optional>

#include "graph/model.h"

namespace graft::verify {

/// The plain model, with float64 sums in each such float32 node that the compiled one has taken
/// into an engine. Nothing if there is none.
std::optional<graph::Model> withExactNorms(const graph::Model& plain, const graph::Model& compiled);

}  // namespace graft::verify
