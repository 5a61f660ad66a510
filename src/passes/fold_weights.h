// Values that do not depend on a model's inputs, computed once.
#pragma once

#include "passes/measure.h"

namespace graft::passes {

/// Runs just the nodes that lead to these values, on example inputs.
runtime::Tensors computeValues(const graph::Model& model, const std::vector<std::string>& names,
                               const Inputs& inputs, const runtime::SessionOptions& options);

/// The inputs that `wanted` picks become constants, where they follow from constants alone.
void foldInputs(graph::Model& model, const std::function<bool(const graph::Node&, size_t)>& wanted,
                const Inputs& inputs, const runtime::SessionOptions& options);

}  // namespace graft::passes
