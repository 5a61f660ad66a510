#include "passes/engines.h"

#include <algorithm>

#include "graph/function_limits.h"
#include "graph/tensor_proto.h"
#include "support/engine_format.h"
#include "support/error.h"

namespace graft::passes {
namespace {

namespace format = engine_format;

template <class Visit>
void forEachGraph(onnx::GraphProto& graph, const Visit& visit) {
  visit(graph);
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) forEachGraph(*attribute.mutable_g(), visit);
      for (auto& inner : *attribute.mutable_graphs()) forEachGraph(inner, visit);
    }
  }
}

template <class Visit>
void forEachName(onnx::GraphProto& whole, const Visit& visit) {
  forEachGraph(whole, [&](onnx::GraphProto& graph) {
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (auto& info : *list) visit(*info.mutable_name());
    }
    for (auto& tensor : *graph.mutable_initializer()) visit(*tensor.mutable_name());
    for (auto& node : *graph.mutable_node()) {
      for (std::string& name : *node.mutable_input()) visit(name);
      for (std::string& name : *node.mutable_output()) visit(name);
    }
  });
}

// Names stay where they are free. Small constants stand in each engine that uses them.
class Splicer {
 public:
  explicit Splicer(onnx::GraphProto& outer) : outer_(outer) {
    forEachName(outer, [&](const std::string& name) { taken_.insert(name); });
    for (const auto& node : outer.node()) nodeNames_.insert(node.name());
  }

  void add(const onnx::NodeProto& engine, onnx::GraphProto inner) {
    std::unordered_map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < inner.input_size(); ++i) names[inner.input(i).name()] = engine.input(i);
    for (int i = 0; i < inner.output_size(); ++i) {
      if (!names.emplace(inner.output(i).name(), engine.output(i)).second) {
        throw badInput("the Engine '{}' returns a value that it does not compute", engine.name());
      }
    }
    forEachName(inner, [&](std::string& name) {
      const auto [entry, isNew] = names.try_emplace(name);
      if (isNew) entry->second = unused(name, taken_);
      name = entry->second;
    });
    for (auto& tensor : *inner.mutable_initializer()) *outer_.add_initializer() = std::move(tensor);
    for (auto& node : *inner.mutable_node()) {
      if (!node.name().empty()) node.set_name(unused(node.name(), nodeNames_));
      *outer_.add_node() = std::move(node);
    }
  }

 private:
  std::string unused(const std::string& stem, std::unordered_set<std::string>& names) {
    std::string name = stem;
    while (!names.insert(name).second) name = fmt::format("{}_{}", stem, ++suffix_);
    return name;
  }

  onnx::GraphProto& outer_;
  std::unordered_set<std::string> taken_;
  std::unordered_set<std::string> nodeNames_;
  size_t suffix_ = 0;
};

bool isEngine(const std::string& domain, const std::string& op) {
  return domain == format::kDomain && op == format::kOp;
}

bool hasEngineWith(const graph::Model& model, const char* attribute) {
  return std::ranges::any_of(findEngines(model), [&](const graph::Node* node) {
    return node->attribute(attribute) != nullptr;
  });
}

}  // namespace

std::vector<graph::Node*> findEngines(const graph::Model& model) {
  std::vector<graph::Node*> nodes = model.graph().nodes();
  std::erase_if(nodes,
                [](const graph::Node* node) { return !isEngine(node->domain(), node->op()); });
  return nodes;
}

bool needsTensorRt(const graph::Model& model) {
  return std::ranges::any_of(findEngines(model), [](const graph::Node* node) {
    const onnx::AttributeProto* target = node->attribute(format::kTarget);
    return target == nullptr || target->s() != format::kCpuTarget;
  });
}

bool takesShapeTensors(const graph::Model& model) {
  return std::ranges::any_of(findEngines(model), [](const graph::Node* node) {
    const onnx::AttributeProto* values = node->attribute(format::kValues[0]);
    return values != nullptr && values->ints_size() > std::ssize(node->inputs());
  });
}

bool hasNativeEngine(const graph::Model& model) { return hasEngineWith(model, format::kBackend); }
bool usesBf16(const graph::Model& model) { return hasEngineWith(model, format::kBf16Nodes); }

bool hasQuantisedEngine(const graph::Model& model) {
  return std::ranges::any_of(findEngines(model), [](const graph::Node* node) {
    return node->intAttribute(format::kVersionKey, 0) >= format::kQuantisedVersion &&
           node->attribute(format::kBackend) != nullptr;
  });
}

graph::Model subgraphOf(const graph::Node& engine) {
  if (const int64_t version = engine.intAttribute(format::kVersionKey, 0);
      version < format::kFirstVersion || version > format::kVersion) {
    throw badInput("{} has the format version {}, and this Graft reads up to version {}",
                   engine.describe(), version, format::kVersion)
        .hint("use a newer Graft");
  }
  try {
    const onnx::AttributeProto* bytes = engine.attribute(format::kSubgraph);
    onnx::ModelProto proto;
    if (bytes == nullptr || !proto.ParseFromString(bytes->t().raw_data())) {
      throw badInput("its subgraph is no ONNX model");
    }
    graph::forEachTensor(proto, [](const onnx::TensorProto& tensor) {
      if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
        throw badInput("its subgraph names a file");
      }
      graph::checkSize(tensor);
    });
    graph::checkFunctionLimits(proto);
    graph::Model model(std::move(proto));
    if (model.graph().inputs().size() != engine.inputs().size() ||
        model.graph().outputs().size() != engine.outputs().size()) {
      throw badInput("its inputs and outputs are not those of its subgraph");
    }
    return model;
  } catch (const Error& error) {
    throw badInput("{} is damaged: {}", engine.describe(), error.message());
  }
}

void declareEngineOutputs(onnx::GraphProto& graph) {
  std::unordered_set<std::string> declared;
  for (const auto* list : {&graph.output(), &graph.value_info()}) {
    for (const auto& info : *list) {
      if (info.has_type()) declared.insert(info.name());
    }
  }
  const auto isDeclared = [&](const std::string& name) { return declared.contains(name); };
  for (const auto& node : graph.node()) {
    if (!isEngine(node.domain(), node.op_type()) ||
        std::ranges::all_of(node.output(), isDeclared)) {
      continue;
    }
    onnx::ModelProto inner;
    for (const auto& attribute : node.attribute()) {
      if (attribute.name() == format::kSubgraph &&
          !inner.ParseFromString(attribute.t().raw_data())) {
        inner.Clear();
      }
    }
    for (int i = 0; i < std::min(node.output_size(), inner.graph().output_size()); ++i) {
      if (!isDeclared(node.output(i))) {
        (*graph.add_value_info() = inner.graph().output(i)).set_name(node.output(i));
      }
    }
  }
}

void exposeInEngines(onnx::GraphProto& graph, std::span<const std::string> names) {
  std::map<std::string, ElementType> wanted;
  for (const std::string& name : names) wanted[name] = ElementType::kFloat;
  exposeInEngines(graph, std::move(wanted));
}

void exposeInEngines(onnx::GraphProto& graph, std::map<std::string, ElementType> wanted) {
  for (const auto& node : graph.node()) {
    for (const std::string& name : node.output()) wanted.erase(name);
  }
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      onnx::ModelProto inner;
      if (wanted.empty() || !isEngine(node.domain(), node.op_type()) ||
          attribute.name() != format::kSubgraph ||
          !inner.ParseFromString(attribute.t().raw_data())) {
        continue;
      }
      for (const auto& producer : inner.graph().node()) {
        for (const std::string& name : producer.output()) {
          const auto entry = wanted.extract(name);
          if (entry.empty()) continue;
          node.add_output(name);
          onnx::ValueInfoProto& output = *inner.mutable_graph()->add_output();
          output.set_name(name);
          output.mutable_type()->mutable_tensor_type()->set_elem_type(
              static_cast<int32_t>(entry.mapped()));
        }
      }
      attribute.mutable_t()->set_raw_data(inner.SerializeAsString());
      attribute.mutable_t()->set_dims(0, std::ssize(attribute.t().raw_data()));
    }
  }
}

std::vector<std::string> expandEngines(graph::Model& model) {
  std::vector<std::string> replaced;
  std::vector<onnx::ModelProto> subgraphs;
  for (const graph::Node* engine : findEngines(model)) {
    replaced.push_back(engine->describe());
    subgraphs.push_back(subgraphOf(*engine).release());
  }
  if (replaced.empty()) return {};
  onnx::ModelProto proto = model.release();
  onnx::GraphProto& graph = *proto.mutable_graph();
  Splicer splicer(graph);
  auto next = subgraphs.begin();
  for (auto& node : std::exchange(*graph.mutable_node(), {})) {
    if (isEngine(node.domain(), node.op_type())) {
      splicer.add(node, std::move(*next++->mutable_graph()));
    } else {
      *graph.add_node() = std::move(node);
    }
  }
  model = graph::Model(std::move(proto));
  model.graph().sort();
  model.dropDomain(format::kDomain);
  return replaced;
}

}  // namespace graft::passes
