#pragma once

#include "graph/shapes.h"
#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::passes {

/// The shape of every tensor of the main graph for these inputs. Where shape inference leaves gaps
/// (computed shapes, ops of other domains), the model is run once, on their example, to fill them.
/// A shape that depends on the data is therefore only an example. `alwaysRun` also shows that the
/// model runs, as inference takes some constants on trust.
graph::ShapeTable measureShapes(const graph::Model& model, const Inputs& inputs, int64_t batch,
                                const runtime::SessionOptions& options, bool alwaysRun = false);

/// The same for any input shapes. `feeds` makes inputs that have them.
graph::ShapeTable measureShapes(const graph::Model& model, const graph::InputShapes& shapes,
                                const std::function<runtime::Tensors()>& feeds,
                                const runtime::SessionOptions& options, bool alwaysRun = false);

/// A model's inputs with the shapes that they lead to at the export's batch size. Measuring may
/// cost a run, so the passes share the result.
struct MeasuredShapes {
  Inputs inputs;
  graph::ShapeTable shapes;
  /// For measuring at other sizes.
  runtime::SessionOptions options;
};

inline MeasuredShapes measurement(const graph::Model& model, const Inputs& inputs,
                                  const runtime::SessionOptions& options) {
  return {inputs, measureShapes(model, inputs, inputs.batch(), options), options};
}

}  // namespace graft::passes
