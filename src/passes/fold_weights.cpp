#include "passes/fold_weights.h"

#include "graph/dataflow.h"
#include "graph/rewriter.h"
#include "passes/execution.h"

namespace graft::passes {

runtime::Tensors computeValues(const graph::Model& model, const std::vector<std::string>& names,
                               const Inputs& inputs, const runtime::SessionOptions& options) {
  if (names.empty()) return {};
  graph::Model part(model.toProto());
  graph::Rewriter rewriter(part, "");
  rewriter.clearOutputs();
  for (const std::string& name : std::set(names.begin(), names.end())) {
    rewriter.addOutput(*part.graph().find(name), name, {});
  }
  rewriter.finish();
  runtime::SessionOptions once = options;
  once.optimise = false;
  const std::vector<std::string> outputs = graph::namesOf(part.graph().outputs());
  return openSession(part.release(), once).run(inputs.example(inputs.batch()), outputs);
}

void foldInputs(graph::Model& model, const std::function<bool(const graph::Node&, size_t)>& wanted,
                const Inputs& inputs, const runtime::SessionOptions& options) {
  const graph::ValueSet open = graph::downstreamOf(model, [](const graph::Node& node) {
    return node.holds(graph::Trait::kRandom) ||
           std::ranges::any_of(node.dependencies(), [](const graph::Value* input) {
             return input->producer() == nullptr && !input->isInitializer();
           });
  });
  std::vector<std::string> names;
  for (const graph::Node* node : model.graph().nodes()) {
    for (size_t i = 0; const graph::Value* input : node->inputs()) {
      if (wanted(*node, i++) && input != nullptr && input->producer() != nullptr &&
          !input->isConstant() && !input->isOutput() && !open.contains(input)) {
        names.push_back(input->name());
      }
    }
  }
  const runtime::Tensors values = computeValues(model, names, inputs, options);
  graph::Rewriter rewriter(model, "graft/folded/");
  for (const auto& [name, tensor] : values) {
    rewriter.supersede(*model.graph().find(name), rewriter.addConstant(tensor));
  }
  rewriter.finish();
}

}  // namespace graft::passes
