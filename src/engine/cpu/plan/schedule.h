#pragma once

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

/// Completes a plan that has its steps and buffers: which steps work in place, its stages, the
/// offsets of its buffers, and which layer prefetches weights for which.
void schedule(Plan& plan, int64_t batch, int64_t threads);

}  // namespace graft::engine::cpu
