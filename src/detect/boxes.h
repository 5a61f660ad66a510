// Boxes in the graph, as [B,A,4] in float32, and what a sample of them says of their format.
#pragma once

#include "graph/builder.h"
#include "passes/inputs.h"

namespace graft::detect {

/// Both work on the last axis of any rank.
graph::Value* centresToCorners(graph::Builder& build, graph::Value* boxes, int64_t axis = 2);
graph::Value* cornersToCentres(graph::Builder& build, graph::Value* boxes, int64_t axis = 2);

/// From fractions of the picture. Its size is `size`, unless the model leaves it open.
graph::Value* toPixels(graph::Builder& build, graph::Value* boxes, passes::ImageSize size,
                       const passes::Inputs& inputs);

struct BoxLook {
  /// Nearly all lie within about one picture of the unit square.
  bool normalised = false;
  /// Nearly all have their second corner after the first.
  bool corners = false;
  /// No size is negative, and many would be inside out as corners.
  bool centres = false;
};

/// `boxes` is float32, with four numbers on its last axis.
BoxLook lookAt(const Tensor& boxes);

}  // namespace graft::detect
