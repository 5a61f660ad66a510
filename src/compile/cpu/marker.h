// What the CPU engine takes. Its ops state their own conditions, in src/engine/cpu/ops/.
#pragma once

#include <span>

#include "compile/target.h"

namespace graft::compiler {

Refusal markForCpu(const graph::Node& node, const Facts& facts, const ValueSet& held);

/// Whether a value is a few numbers that follow from shapes and constants. An engine reads such an
/// input when it makes a plan.
bool isSetting(const graph::Value& value, const Facts& facts);

/// Tells the groups that would be slower in an engine than in ONNX Runtime.
class CpuWorth {
 public:
  explicit CpuWorth(const Facts& facts);

  Refusal judge(std::span<const graph::Node* const> group) const;

 private:
  bool hasLayers_;
};

}  // namespace graft::compiler
