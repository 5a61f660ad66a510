// What each engine holds, takes and gives.
#pragma once

#include "compile/partition.h"
#include "passes/shape_ranges.h"

namespace graft::compiler {

struct Boundary {
  /// Places in the graph's order: its own nodes, and those of the constants that it has copies of.
  std::vector<size_t> nodes;
  /// Small weights, and those that nothing else uses. One that is shared is an input.
  std::vector<const graph::Value*> weights;
  /// What nested graphs capture counts too.
  std::vector<const graph::Value*> inputs;
  std::vector<const graph::Value*> outputs;
  /// For each input; empty if the target needs no ranges.
  std::vector<passes::ShapeRange> profile;
};

/// One for each engine, without profiles.
std::vector<Boundary> boundariesOf(const graph::Model& model, const Partition& partition);

}  // namespace graft::compiler
