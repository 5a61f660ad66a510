// Writes the model in which Engine nodes stand for the groups.
#pragma once

#include <span>

#include "compile/boundary.h"

namespace graft::compiler {

struct EngineSettings {
  std::string target;
  std::string precision;
  /// In bytes; 0 for no limit.
  int64_t workspace = 0;
  /// For the CPU: the layers that may use bfloat16.
  NodeSet bf16;
};

std::string engineName(size_t number);
/// What an engine's subgraph calls its inputs. TensorRT's tools cannot take every name.
std::vector<std::string> inputNamesOf(const Boundary& boundary, const graph::Model& model);

graph::Model assemble(const ValueInfo& info, const Partition& partition,
                      std::span<const Boundary> boundaries, const EngineSettings& settings);

}  // namespace graft::compiler
