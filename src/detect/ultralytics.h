// The metadata that Ultralytics writes and reads. Each value is Python's str() of an object.
#pragma once

#include <array>
#include <optional>

#include "detect/head.h"

namespace graft::detect {

/// The points, and the numbers of each.
std::optional<std::array<int64_t, 2>> ultralyticsKeypoints(const graph::Model& model);

/// Whether the metadata says that the outputs are results.
bool isEndToEnd(const graph::Model& model);

/// Brings the entries that Ultralytics' loader acts on into line with the model, whose head is
/// `head`, now perhaps `withNms`.
void describeForUltralytics(graph::Model& model, const passes::Inputs& inputs, const Head& head,
                            bool withNms);

}  // namespace graft::detect
