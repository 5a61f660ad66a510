// The three forms of quantised layers, as one.
#pragma once

#include "graph/model.h"

namespace graft::passes {

/// Rewrites the main graph's QOperator layers, and those of dynamic quantisation, as float layers
/// on dequantised inputs. Each 8-bit value keeps its name. Returns whether there were any.
bool lowerToQdq(graph::Model& model);

/// Raises the opset to 13 at least, from which a quantiser may have a scale for each channel.
void allowPerChannelScales(graph::Model& model);

}  // namespace graft::passes
