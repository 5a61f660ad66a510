#include "compile/tensorrt/precision.h"

#include <algorithm>

namespace graft::compiler {

Colour precisionOf(const graph::Node& node, const ValueInfo& info) {
  if (node.has(graph::Trait::kReadsShape)) return Colour::kAny;
  bool half = false;
  bool single = false;
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const graph::Value* value : values) {
      if (value == nullptr) continue;
      // The scales of a Resize are a shape tensor, which the host computes.
      const bool isSetting = node.has(graph::Trait::kResizes) && value != values[0];
      half |= info.type(*value) == ElementType::kHalf;
      single |= info.type(*value) == ElementType::kFloat && !isSetting;
    }
  }
  // A cast between the two is the edge of a float16 engine.
  if (half && node.is("Cast")) return kHalfColour;
  single |= !node.nested().empty();
  return single ? kFloatColour : half ? kHalfColour : Colour::kAny;
}

Refusal checkNestedPrecision(const graph::Node& node, const ValueInfo& info) {
  const bool holdsHalf = std::ranges::any_of(node.nested(), [&](const graph::Node::Nested& nested) {
    return nested.graph->findNode([&](const graph::Node& inner) {
      return precisionOf(inner, info) == kHalfColour;
    }) != nullptr;
  });
  if (!holdsHalf) return {};
  return {"it has float16 inside, which TensorRT 8.6 could not keep apart from float32",
          "--target tensorrt-10"};
}

}  // namespace graft::compiler
