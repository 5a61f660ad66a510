#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {

void bypassIdentities(Subgraph& graph) {
  Rewriter rewriter(graph);
  rewriter.forEachNode([&](const Node& node) {
    const bool keeps =
        node.type == "Identity" || node.type == "Dropout" ||
        (node.type == "Cast" && node.inputType == node.resultType &&
         (node.resultType == kFloat32 || isInteger(node.resultType)) && !node.evaluated);
    if (keeps && node.input(0) != kAbsent) rewriter.bypass(node, node.inputs[0]);
  });
  rewriter.removeUnused();
  rewriter.finish();
}

}  // namespace graft::engine::cpu
