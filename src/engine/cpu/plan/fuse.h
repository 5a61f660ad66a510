#pragma once

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

/// Each layer takes in what alone uses its output: scales and biases into its weights, and an
/// activation and a residual into its epilogue. The nodes have their ops, and unpacked filters.
void fuse(Subgraph& graph);

}  // namespace graft::engine::cpu
