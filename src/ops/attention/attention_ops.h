// The attention family.
#pragma once

#include "graft/op.h"

namespace graft::ops::attention {

void addDeformableAttention(op::Registry& registry);
void addDotProductAttention(op::Registry& registry);

inline void addOps(op::Registry& registry) {
  addDeformableAttention(registry);
  addDotProductAttention(registry);
}

}  // namespace graft::ops::attention
