// Whether a version of TensorRT takes a node as it stands.
#pragma once

#include "compile/tensorrt/support.h"

namespace graft::compiler {

/// Null if that major version lacks the op.
const OpSupport* supportOf(const graph::Node& node, int version);

std::vector<const Condition*> failedConditions(const graph::Node& node, const ValueInfo& info,
                                               int version);

/// It does not look into nested graphs.
Refusal markForTensorRt(const graph::Node& node, const ValueInfo& info, int version);

}  // namespace graft::compiler
