#pragma once

#include "detect/head.h"
#include "detect/nms_plan.h"

namespace graft::detect {

/// Replaces the model's outputs by those of NMS on the head, and raises the opset if that needs it.
void addNmsTail(graph::Model& model, const passes::Inputs& inputs, const Head& head,
                const NmsPlan& plan);

}  // namespace graft::detect
