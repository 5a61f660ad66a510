#include "passes/execution.h"

#include <unordered_set>

#include "graph/onnx_file.h"
#include "support/files.h"

namespace graft::passes {

runtime::Session openSession(onnx::ModelProto model, const runtime::SessionOptions& options,
                             const std::vector<std::string>& exposed) {
  std::unordered_set<std::string> outputs;
  for (const auto& output : model.graph().output()) outputs.insert(output.name());
  for (const std::string& name : exposed) {
    if (outputs.insert(name).second) model.mutable_graph()->add_output()->set_name(name);
  }
  if (model.ByteSizeLong() <= graph::kMaxMessageBytes) {
    return runtime::Session::fromBytes(model.SerializeAsString(), options);
  }
  const TemporaryFolder folder;
  graph::writeModel(std::move(model), folder.path() / "model.onnx");
  return runtime::Session::fromFile(folder.path() / "model.onnx", options);
}

}  // namespace graft::passes
