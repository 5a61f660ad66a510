// Puts the pre-processing into the graph, in standard ops.
#pragma once

#include "graph/builder.h"
#include "passes/inputs.h"

namespace graft::passes {

/// Where the picture lies in the network's input. Each is int64 [2], for y and x.
struct EmbeddedPlacement {
  graph::Value* picture;
  graph::Value* resized;
  graph::Value* offset;
  /// What the network now reads.
  graph::Value* input;
};

/// The least opset for that. Throws if standard ops cannot do it.
int64_t opsetForEmbedding(const image::Preprocess& preprocess);

/// The picture's input keeps its name, and takes uint8 RGB [B,H,W,3] of any height and width. The
/// network gets the size that `inputs` have. Inputs that follow from that size become constants.
EmbeddedPlacement embedPreprocess(graph::Builder& build, const Inputs& inputs,
                                  const image::Preprocess& preprocess);

}  // namespace graft::passes
