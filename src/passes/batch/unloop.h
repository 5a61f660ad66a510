// Dynamic quantisation takes one range over all that it is given, so the batch pass runs it in a
// Loop over the images. The CPU engine can keep a scale for each image, and needs no such Loop.
#pragma once

#include <optional>

#include "passes/measure.h"

namespace graft::passes {

/// The model for a batch of 1, with the body of that Loop in its place. Nothing if it has none.
std::optional<graph::Model> withoutImageLoop(const graph::Model& model, const Inputs& inputs);

/// The model with that Loop replaced by layers that take the whole batch, with a scale and a zero
/// point for each image. Nothing if it has no such Loop, or would still need one.
std::optional<graph::Model> withScalesPerImage(const graph::Model& model, const Inputs& inputs,
                                               const runtime::SessionOptions& session);

}  // namespace graft::passes
