// Writes a calibrated model with standard QuantizeLinear and DequantizeLinear nodes.
#pragma once

#include "precision/int8/calibration.h"

namespace graft::precision {

/// A copy of the network's model, with these layers in int8. Values keep their names.
graph::Model withInt8Layers(const Network& network, const Calibration& calibration,
                            std::span<const size_t> chosen);

}  // namespace graft::precision
