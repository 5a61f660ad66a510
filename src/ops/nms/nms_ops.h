// The NMS family.
#pragma once

#include "graft/op.h"

namespace graft::ops::nms {

void addDetectionNms(op::Registry& registry);
void addBatchedNms(op::Registry& registry);
void addEfficientNms(op::Registry& registry);
void addDeployNms(op::Registry& registry);
void addSelectingNms(op::Registry& registry);
void addMmcvNms(op::Registry& registry);

inline void addOps(op::Registry& registry) {
  addDetectionNms(registry);
  addBatchedNms(registry);
  addEfficientNms(registry);
  addDeployNms(registry);
  addSelectingNms(registry);
  addMmcvNms(registry);
}

}  // namespace graft::ops::nms
