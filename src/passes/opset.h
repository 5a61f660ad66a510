#pragma once

#include "graph/model.h"

namespace graft::passes {

/// Rewrites the model for another version of the standard opset, with ONNX's version converter.
/// Values keep their names. Throws, and changes nothing, if an op has no form in that version.
void changeOpset(graph::Model& model, int64_t version);

/// Replaces each call of a model-local function by its body.
void inlineFunctions(graph::Model& model);

}  // namespace graft::passes
