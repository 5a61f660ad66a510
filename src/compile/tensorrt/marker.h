#pragma once

#include "compile/target.h"

namespace graft::compiler {

/// For the parser of TensorRT 8.6, 10.1 or 11.1; `version` is the major one.
Refusal markForTensorRt(const graph::Node& node, const Facts& facts, int version);

}  // namespace graft::compiler
