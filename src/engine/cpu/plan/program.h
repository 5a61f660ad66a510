// A subgraph that is ready for any shapes: checked, its constants folded, its layers fused and
// their weights packed.
#pragma once

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

/// An input of one run. `data` is read only if its contents decide shapes.
struct Feed {
  Dims dims;
  const void* data;
};

class Program {
 public:
  /// `shapeInputs` has a 1 for each input whose contents are known with the shapes, and `bf16Nodes`
  /// the places of nodes.
  Program(Subgraph graph, std::span<const int64_t> shapeInputs, std::span<const int64_t> bf16Nodes,
          KernelOptions options);

  std::span<const Subgraph::Port> inputs() const { return graph_.inputs; }
  std::span<const Subgraph::Port> outputs() const { return graph_.outputs; }
  bool decidesShapes(size_t input) const { return shapeInputs_[input] != 0; }

  /// It refers to this program. Several threads may call it at once.
  Plan plan(std::span<const Feed> feeds, int64_t threads) const;

 private:
  void checkAndFold();
  void dropUnusedConstants();

  Subgraph graph_;
  std::vector<int64_t> shapeInputs_;
};

}  // namespace graft::engine::cpu
