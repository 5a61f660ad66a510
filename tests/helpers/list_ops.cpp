// Prints what libgraft_ops would tell ORT of each op: provider, domain, name, and the type and
// place of each input.
#include <cstdio>

#include "ops/ops.h"

int main() try {
  const graft::op::Registry registry("list", graft::ops::addAllOps);
  for (const graft::op::Op& op : registry.ops()) {
    std::printf("%s %s::%s", op.GetExecutionProviderType(&op), op.domain().c_str(),
                op.GetName(&op));
    for (size_t i = 0; i < op.GetInputTypeCount(&op); ++i) {
      const bool onHost = op.GetInputMemoryType(&op, i) == OrtMemTypeCPUInput;
      std::printf(" %d%s", static_cast<int>(op.GetInputType(&op, i)), onHost ? "@host" : "");
    }
    std::printf("\n");
  }
} catch (...) {
  return 1;
}
