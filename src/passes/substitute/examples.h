// Small inputs that give a node work to do. A whole model may give it none: a generated picture
// need not lead to any boxes.
#pragma once

#include "passes/substitute/rule.h"

namespace graft::passes {

/// One for each input of a node that a rule of --lower or --fuse accepts, whether it is omitted or
/// not. Floats are float32 and integers int64.
std::vector<Tensor> exampleInputs(const NodeContext& context);

}  // namespace graft::passes
