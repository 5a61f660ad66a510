// The last resort: the nodes that no rule takes run once per image.
#pragma once

#include <map>
#include <string>
#include <unordered_set>

#include "passes/batch/analysis.h"

namespace graft::passes::batch {

using Region = std::unordered_set<const graph::Node*>;

/// The stuck nodes, those between them, and those that pass values which cannot be cut by image.
Region regionOf(const Analysis& analysis, const Tracker& tracker);

/// The opset that its Loop needs.
int64_t opsetFor(const Region& region, const Tracker& tracker);

/// Applies the tracker's edits outside the region, and moves the region into one Loop. Returns, for
/// each output that is a list of rows and comes from the Loop, the count of each image's rows.
std::map<std::string, graph::Value*> runPerImage(const Region& region, Tracker& tracker);

}  // namespace graft::passes::batch
