// Grid sampling.
#pragma once

#include "graft/op.h"

namespace graft::ops::grid {

void addOps(op::Registry& registry);

}  // namespace graft::ops::grid
