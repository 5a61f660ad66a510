// A classifier pools its first token, and a language model its last. The layers after the last
// attention work token by token, so they need compute only that one.
#pragma once

#include "compile/value_info.h"

namespace graft::compiler {

/// Adds Slices before those layers. Returns whether it changed the model, which outdates `info`.
bool computeOnlyPooledTokens(graph::Model& model, const ValueInfo& info);

}  // namespace graft::compiler
