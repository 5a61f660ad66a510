#pragma once

#include "graft/op.h"

namespace graft::ops {

/// Every op of libgraft_ops, from the families that CMakeLists.txt lists.
void addAllOps(op::Registry& registry);

}  // namespace graft::ops
