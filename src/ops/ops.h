#pragma once

#include "graft/op.h"

namespace graft::ops {

/// Every op of libgraft_ops: one line per family.
void addAllOps(op::Registry& registry);

}  // namespace graft::ops
