// The NMS family. docs/ops.md has the contract of each op.
#pragma once

#include "graft/op.h"

namespace graft::ops::nms {

void addDetectionNms(op::Registry& registry);
void addBatchedNms(op::Registry& registry);
void addEfficientNms(op::Registry& registry);

inline void addOps(op::Registry& registry) {
  addDetectionNms(registry);
  addBatchedNms(registry);
  addEfficientNms(registry);
}

}  // namespace graft::ops::nms
