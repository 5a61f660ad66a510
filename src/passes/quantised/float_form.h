// Back from a quantised model to floats, so that it can be quantised in another way.
#pragma once

#include "graph/model.h"

namespace graft::passes {

/// Whether it is quantised, and only in the form that TensorRT takes: QuantizeLinear and
/// DequantizeLinear of int8, with zero points of 0 and one scale for each activation.
bool isSymmetricQdq(const graph::Model& model);

/// Removes the quantisers of the main graph's activations. Weights stay as they were rounded.
/// Throws if a node needs the integers.
void removeQuantisers(graph::Model& model);

}  // namespace graft::passes
