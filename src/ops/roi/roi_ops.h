// The RoIAlign family.
#pragma once

#include "graft/op.h"

namespace graft::ops::roi {

void addRoiAlign(op::Registry& registry);
void addMultiLevelRoiAlign(op::Registry& registry);
void addFeatureAlign(op::Registry& registry);

inline void addOps(op::Registry& registry) {
  addRoiAlign(registry);
  addMultiLevelRoiAlign(registry);
  addFeatureAlign(registry);
}

}  // namespace graft::ops::roi
