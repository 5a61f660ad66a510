#pragma once

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

/// Makes one step of two products and the steps between them, where nothing else reads the scores.
void joinAttention(Plan& plan);

}  // namespace graft::engine::cpu
