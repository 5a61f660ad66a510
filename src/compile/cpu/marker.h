// What the CPU engine takes. Its ops state their own conditions, in src/engine/cpu/ops/.
#pragma once

#include "compile/target.h"

namespace graft::compiler {

Refusal markForCpu(const graph::Node& node, const ValueInfo& info, const ValueSet& held);

/// A convolution or a matrix product, of any domain; attention; or a recurrent layer.
bool isLayer(const graph::Node* node);

/// Whether a value is a small constant, or follows from shapes. An engine reads such an input
/// when it makes a plan.
bool isSetting(const graph::Value& value, const ValueInfo& info);

/// The constants that layers take, and those that they are computed from. An engine must hold these
/// itself, even if they are shared, since it packs them when it loads.
ValueSet packedWeights(const ValueInfo& info);

/// For a node of an engine: whether it is a layer whose products outweigh the rounding of its
/// input.
bool gainsFromBf16(const graph::Node& node, const ValueInfo& info);

/// For a layer without groups, whose weights have this shape: whether it is a 3x3 of stride 1.
bool gainsFromWinograd(const graph::Node& node, const Shape& weights);

}  // namespace graft::compiler
