// ONNX's own inference of types and shapes, for one node at a time.
#pragma once

#include <span>
#include <string>

#include "graph/rewriter.h"
#include "paddle/emit/symbolic_value.h"

namespace graft::paddle {

/// What is known of the outputs; a size of which nothing is known is kDynamic. Throws if the op
/// cannot take these inputs.
std::vector<SymbolicValue::Info> inferOutputs(const std::string& op, int64_t opset,
                                              const SymbolicValues& inputs,
                                              std::span<const graph::Attribute> attributes,
                                              size_t outputs);

}  // namespace graft::paddle
