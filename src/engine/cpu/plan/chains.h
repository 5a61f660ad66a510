// Joins a depthwise layer with the layers around it into one step.
#pragma once

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

/// Only where that saves more traffic than it costs. No result changes.
void joinChains(Plan& plan, int64_t threads);

}  // namespace graft::engine::cpu
