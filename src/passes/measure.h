#pragma once

#include "graph/shapes.h"
#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::passes {

/// The shape of every tensor of the main graph for these inputs. Where shape inference leaves gaps
/// (computed shapes, ops of other domains), the model is run once, on zeros, to fill them. A shape
/// that depends on the data is therefore only an example.
graph::ShapeTable measureShapes(const graph::Model& model, const Inputs& inputs, int64_t batch,
                                const runtime::SessionOptions& options);

}  // namespace graft::passes
