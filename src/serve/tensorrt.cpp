#include "serve/tensorrt.h"

#include <algorithm>
#include <set>

#include "graph/onnx_file.h"
#include "passes/engines.h"
#include "support/engine_format.h"
#include "support/files.h"

namespace graft::serve {
namespace {

// Each kind of node, by its op and attributes.
std::set<std::string> kindsOfNodes(const graph::Model& model) {
  std::set<std::string> kinds;
  onnx::ModelProto proto = model.toProto();
  for (onnx::NodeProto& node : *proto.mutable_graph()->mutable_node()) {
    if (node.op_type() == "Constant") continue;
    node.clear_name();
    node.clear_input();
    node.clear_output();
    kinds.insert(node.SerializeAsString());
  }
  return kinds;
}

// Without shape tensors, each entry of the attribute is the count 0.
bool takesShapeTensor(const onnx::NodeProto& engine) {
  return std::ranges::any_of(engine.attribute(), [](const onnx::AttributeProto& attribute) {
    return attribute.name() == engine_format::kValues[0] &&
           std::ranges::count(attribute.ints(), 0) < attribute.ints_size();
  });
}

// ORT 1.20.1 parts a model at these ops, whatever TensorRT's parser says.
bool mayBeParted(const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.node(), [](const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    return op == "NonMaxSuppression" || op == "NonZero" || op == "RoiAlign" ||
           std::ranges::any_of(node.attribute(), [](const auto& a) { return mayBeParted(a.g()); });
  });
}

}  // namespace

void spanBatches(passes::ShapeRanges& ranges, const passes::Inputs& inputs, int64_t usualBatch,
                 int64_t maxBatch) {
  for (const passes::Input& input : inputs.all()) {
    if (!input.batchAxis || input.declared[*input.batchAxis] >= 0) continue;
    const size_t axis = *input.batchAxis;
    if (!input.hasOpenSize()) {
      const Shape full = input.shapeFor(maxBatch);
      ranges.try_emplace(input.name, passes::ShapeRange{{full, full, full}});
    }
    const auto range = ranges.find(input.name);
    if (range == ranges.end()) continue;
    auto& [minimum, usual, largest] = range->second.shapes;
    minimum[axis] = 1;
    usual[axis] = std::min(usualBatch, maxBatch);
    largest[axis] = maxBatch;
  }
}

bool isOneUnchangedEngine(const graph::Model& source, const graph::Model& compiled) {
  const std::vector<graph::Node*> engines = passes::findEngines(compiled);
  const onnx::ModelProto proto = compiled.toProto();
  if (engines.size() != 1 || proto.graph().node_size() != 1) return false;
  const graph::Model subgraph = passes::subgraphOf(*engines[0]);
  // A name that a profile cannot spell has been changed.
  return !mayBeParted(subgraph.toProto().graph()) && !takesShapeTensor(proto.graph().node(0)) &&
         std::ranges::is_permutation(graph::namesOf(subgraph.graph().inputs()),
                                     graph::namesOf(source.graph().inputs())) &&
         kindsOfNodes(subgraph) == kindsOfNodes(source);
}

std::map<std::string, std::string> tensorRtParameters(const std::filesystem::path& file,
                                                      const passes::Inputs& inputs,
                                                      const passes::ShapeRanges& ranges,
                                                      const std::filesystem::path& cache) {
  // ORT names its files after the graph's names, so other weights need another folder.
  const size_t digest = std::hash<std::string>()(readFile(file, graph::kMaxMessageBytes));
  std::map<std::string, std::string> parameters = {
      // FP16 would let any layer run in float16. With this, each has the graph's type.
      {"precision_mode", "FP32"},
      {"trt_engine_cache_enable", "1"},
      {"trt_engine_cache_path",
       (cache / fmt::format("graft-tensorrt-{:016x}", digest)).generic_string()}};
  for (const auto& [which, name] : {std::pair{0, "min"}, {1, "opt"}, {2, "max"}}) {
    std::vector<std::string> entries;
    for (const passes::Input& input : inputs.all()) {
      if (isStatic(input.declared)) continue;
      entries.push_back(
          fmt::format("{}:{}", input.name, fmt::join(ranges.at(input.name).shapes[which], "x")));
    }
    if (entries.empty()) break;
    parameters[fmt::format("trt_profile_{}_shapes", name)] =
        fmt::format("{}", fmt::join(entries, ","));
  }
  return parameters;
}

runtime::Tensors warmUpRequest(const passes::Inputs& inputs, const passes::ShapeRanges& ranges,
                               bool batched) {
  graph::InputShapes usual;
  int64_t batch = inputs.batch();
  for (const passes::Input& input : inputs.all()) {
    const auto range = ranges.find(input.name);
    if (range == ranges.end() || range->second.shapes[1].size() != input.shape.size()) continue;
    usual[input.name] = range->second.shapes[1];
    if (!batched && input.batchAxis) batch = range->second.shapes[1][*input.batchAxis];
  }
  return inputs.withShapes(usual).example(batch);
}

}  // namespace graft::serve
