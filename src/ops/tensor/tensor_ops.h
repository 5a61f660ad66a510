// Ops that normalise, resize, index or scan a tensor.
#pragma once

#include "graft/op.h"

namespace graft::ops::tensor {

void addInstanceNorm(op::Registry& registry);
void addBicubic(op::Registry& registry);
void addIndexing(op::Registry& registry);
void addRunningExtremes(op::Registry& registry);

inline void addOps(op::Registry& registry) {
  addInstanceNorm(registry);
  addBicubic(registry);
  addIndexing(registry);
  addRunningExtremes(registry);
}

}  // namespace graft::ops::tensor
