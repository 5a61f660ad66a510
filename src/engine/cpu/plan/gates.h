// Exporters spell SiLU, hard swish, Mish and the kinds of GELU as x times a gate that is made of x,
// in up to nine nodes. As one node, that takes one pass, or none after a layer.
#pragma once

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

/// Such a node's epilogue has its activation and a scale. Its second input, if it has one, is a
/// single number that may add axes.
void joinGates(Subgraph& graph);

}  // namespace graft::engine::cpu
