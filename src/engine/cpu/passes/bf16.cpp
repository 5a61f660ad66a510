#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

bool mayBeBf16(const PlanRewriter& rewriter, int buffer) {
  const Plan& plan = rewriter.plan();
  bool isRead = false;
  for (const size_t use : rewriter.uses(buffer)) {
    const Plan::Step& step = plan.steps[use];
    for (size_t i = 0; i < step.views.size(); ++i) {
      if (step.views[i].buffer != buffer) continue;
      if ((step.call.bf16Tensors >> i & 1) == 0) return false;
      isRead |= i > 0;
    }
  }
  return isRead && plan.buffers[buffer].place == Plan::Buffer::Place::kArena;
}

}  // namespace

void storeAsBf16(PlanRewriter& plan) {
  for (int buffer = 0; buffer < std::ssize(plan.plan().buffers); ++buffer) {
    if (mayBeBf16(plan, buffer)) plan.setType(buffer, kBf16);
  }
  for (size_t index = 0; const Plan::Step& step : plan.plan().steps) {
    const std::vector<View>& views = step.views;
    if (step.call.onlyRounds && views[1].type == kBf16 && views[1].hasLayoutOf(views[0]) &&
        plan.plan().fills(views[1])) {
      plan.bypass(index);
    }
    ++index;
  }
}

}  // namespace graft::engine::cpu
