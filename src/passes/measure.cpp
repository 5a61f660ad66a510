#include "passes/measure.h"

#include "passes/execution.h"
#include "support/error.h"

namespace graft::passes {

graph::ShapeTable measureShapes(const graph::Model& model, const Inputs& inputs, int64_t batch,
                                const runtime::SessionOptions& options) {
  const graph::InputShapes shapes = inputs.shapes(batch);
  graph::ShapeTable table = graph::inferShapes(model, shapes);
  std::vector<std::string> gaps;
  for (const graph::Node* node : model.graph().nodes()) {
    for (const graph::Value* value : node->outputs()) {
      if (value != nullptr && table.at(*value).isTensor && table.find(*value) == nullptr) {
        gaps.push_back(value->name());
      }
    }
  }
  if (gaps.empty()) return table;

  onnx::ModelProto probe = model.toProto();
  // Declared sizes may be stale. Ranks stay, because a plugin may shape its output after them.
  probe.mutable_graph()->clear_value_info();
  for (auto& output : *probe.mutable_graph()->mutable_output()) {
    if (!output.type().tensor_type().has_shape()) continue;
    for (auto& dim :
         *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      dim.Clear();
    }
  }
  std::vector<std::string> answers;
  for (const std::string& name : gaps) {
    onnx::NodeProto& node = *probe.mutable_graph()->add_node();
    node.set_op_type("Shape");
    node.add_input(name);
    node.add_output(answers.emplace_back("graft/shape of " + name));
  }
  runtime::Tensors zeros;
  for (const Input& input : inputs.all()) {
    zeros[input.name] = Tensor(input.type, shapes.at(input.name));
  }
  runtime::SessionOptions once = options;
  once.optimise = false;
  runtime::Tensors results;
  try {
    results = openSession(std::move(probe), once, answers).run(zeros, answers);
  } catch (const Error& error) {
    throw badInput("the model must be run to learn the shape of '{}', and it does not run", gaps[0])
        .found(error.message());
  }
  for (size_t i = 0; i < gaps.size(); ++i) {
    const auto dims = results.at(answers[i]).values<int64_t>();
    table[gaps[i]].shape = Shape(dims.begin(), dims.end());
  }
  return table;
}

}  // namespace graft::passes
