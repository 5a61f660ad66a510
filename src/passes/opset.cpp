#include "passes/opset.h"

#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/version_converter/convert.h>

#include <unordered_map>
#include <unordered_set>

#include "support/error.h"

namespace graft::passes {
namespace {

int64_t irVersionFor(int64_t opset) {
  // The first opset of each IR version from 4 on.
  constexpr std::array<int64_t, 10> kFirstOpsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + std::ranges::count_if(kFirstOpsets, [&](int64_t first) { return first <= opset; });
}

// The converter goes through a graph form of its own that forgets annotations. So only its nodes
// and new weights are taken, and each node that survived gets its other fields back.
void adoptNodes(onnx::GraphProto& graph, onnx::GraphProto& converted) {
  std::unordered_map<std::string, onnx::NodeProto*> before;
  for (auto& node : *graph.mutable_node()) {
    if (node.output_size() > 0) before[node.output(0)] = &node;
  }
  for (auto& node : *converted.mutable_node()) {
    const auto found = node.output_size() > 0 ? before.find(node.output(0)) : before.end();
    if (found == before.end() || found->second->op_type() != node.op_type()) continue;
    onnx::NodeProto& merged = *found->second;
    merged.mutable_input()->Swap(node.mutable_input());
    merged.mutable_output()->Swap(node.mutable_output());
    const bool lent = node.op_type() == "Constant" && node.attribute_size() == 1 &&
                      node.attribute(0).t().data_location() == onnx::TensorProto::EXTERNAL;
    if (!lent) merged.mutable_attribute()->Swap(node.mutable_attribute());
    node = std::move(merged);
  }
  graph.mutable_node()->Swap(converted.mutable_node());

  std::unordered_set<std::string> weights;
  for (const auto& tensor : graph.initializer()) weights.insert(tensor.name());
  for (auto& tensor : *converted.mutable_initializer()) {
    if (!weights.contains(tensor.name())) *graph.add_initializer() = std::move(tensor);
  }
}

// From IR version 4 on, a weight that is also an input is no longer a constant to the runtime.
void unlistWeights(onnx::GraphProto& graph) {
  std::unordered_set<std::string> weights;
  for (const auto& tensor : graph.initializer()) weights.insert(tensor.name());
  auto& inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto& input) { return weights.contains(input.name()); }),
               inputs.end());
}

// The converter's assertions read "file:line: function: Assertion `...` failed: reason".
std::string reasonOf(const std::exception& error) {
  const std::string text = error.what();
  constexpr std::string_view kMark = "failed: ";
  const size_t at = text.rfind(kMark);
  return at == std::string::npos ? text : text.substr(at + kMark.size());
}

}  // namespace

void changeOpset(graph::Model& model, int64_t version) {
  const int64_t newest =
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().LastReleaseVersionMap().at("");
  if (version < 7 || version > newest) {
    throw badInput("the opset {} is not supported", version)
        .expected(fmt::format("7 to {}", newest));
  }
  if (model.opset() == 0) model.importDomain("", version);
  if (model.opset() == version) return;
  inlineFunctions(model);

  onnx::ModelProto light = model.toProto(graph::Graph::Weights::kLent);
  light.mutable_graph()->clear_value_info();  // a stale entry would stop the converter
  onnx::ModelProto converted;
  try {
    converted = onnx::version_conversion::ConvertVersion(light, static_cast<int>(version));
  } catch (const std::exception& error) {
    throw badInput("the model cannot go from opset {} to {}: {}", model.opset(), version,
                   reasonOf(error));
  }
  onnx::ModelProto proto = model.release();
  adoptNodes(*proto.mutable_graph(), *converted.mutable_graph());
  for (auto& entry : *proto.mutable_opset_import()) {
    if (entry.domain().empty() || entry.domain() == "ai.onnx") entry.set_version(version);
  }
  if (proto.ir_version() < 4) unlistWeights(*proto.mutable_graph());
  proto.set_ir_version(std::max({proto.ir_version(), irVersionFor(version), int64_t{4}}));
  model = graph::Model(std::move(proto));
}

void inlineFunctions(graph::Model& model) {
  if (!model.hasFunctions()) return;
  onnx::ModelProto proto = model.release();
  try {
    onnx::inliner::InlineLocalFunctions(proto, /*convert_version=*/true);
  } catch (const std::exception& error) {
    throw badInput("the model's functions cannot be inlined: {}", reasonOf(error));
  }
  model = graph::Model(std::move(proto));
}

}  // namespace graft::passes
