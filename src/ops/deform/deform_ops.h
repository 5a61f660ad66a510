// Deformable convolution.
#pragma once

#include "graft/op.h"

namespace graft::ops::deform {

void addOps(op::Registry& registry);

}  // namespace graft::ops::deform
