// The arithmetic of a node's convolutions and products, for its whole batch.
#pragma once

#include "graph/shapes.h"

namespace graft::graph {

/// Its multiply-adds, without those of its nested graphs. Throws if a shape is unknown.
double productsOf(const Node& node, const ShapeTable& shapes);

/// Two for each multiply-add, with its nested graphs counted once. Nothing if a shape is unknown.
std::optional<double> flopsOf(const Node& node, const ShapeTable& shapes);

}  // namespace graft::graph
