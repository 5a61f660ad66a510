// A weakly typed TensorRT may run any layer of a float16 engine in float16, so the nodes that the
// graph keeps in float32 need engines of their own.
#pragma once

#include "compile/grouping.h"
#include "compile/target.h"

namespace graft::compiler {

inline constexpr Colour kHalfColour = Colour::kFirst;
inline constexpr Colour kFloatColour = Colour::kSecond;

/// The kind of engine that the node needs: that for float32 if any of its data is float32 or it
/// has nested graphs, and either if it has no floats.
Colour precisionOf(const graph::Node& node, const ValueInfo& info);

/// No engine's edge can run through a nested graph.
Refusal checkNestedPrecision(const graph::Node& node, const ValueInfo& info);

}  // namespace graft::compiler
