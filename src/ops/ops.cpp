#include "ops/ops.h"

#include "ops/nms/nms_ops.h"

namespace graft::ops {

void addAllOps(op::Registry& registry) { nms::addOps(registry); }

}  // namespace graft::ops
