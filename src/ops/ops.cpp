#include "ops/ops.h"

#include "ops/attention/attention_ops.h"
#include "ops/deform/deform_ops.h"
#include "ops/grid/grid_ops.h"
#include "ops/nms/nms_ops.h"
#include "ops/roi/roi_ops.h"
#include "ops/tensor/tensor_ops.h"

namespace graft::ops {

void addAllOps(op::Registry& registry) {
  nms::addOps(registry);
  roi::addOps(registry);
  deform::addOps(registry);
  grid::addOps(registry);
  attention::addOps(registry);
  tensor::addOps(registry);
}

}  // namespace graft::ops
