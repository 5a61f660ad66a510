// From standard ops to the library's faster ones, which compute the same.
#pragma once

#include "passes/substitute/rule.h"

namespace graft::passes {

const Rules& fusingRules();

/// Replaces each weighted sum over the GridSample nodes of deformable attention. Returns the sums,
/// as phrases. Shapes that were measured at a batch of 1 may hide another order of axes.
std::vector<std::string> fuseAttention(graph::Model& model, const graph::ShapeTable& shapes);

/// Adds a node of the domain ai.graft, with the version of its format.
graph::Value* addOurs(graph::Builder& build, std::string op, Values inputs,
                      std::vector<graph::Attribute> attributes = {});

}  // namespace graft::passes
