#include "compile/assemble.h"

#include <algorithm>

#include "compile/cpu/marker.h"
#include "graph/onnx_file.h"
#include "graph/rewriter.h"
#include "support/engine_format.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

namespace format = engine_format;
using graph::Value;

template <class List, class Predicate>
void eraseIf(List& list, const Predicate& predicate) {
  list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
}

onnx::ValueInfoProto declaration(const Value& value, ElementType type,
                                 const std::optional<Shape>& shape) {
  onnx::ValueInfoProto info;
  info.set_name(value.name());
  *info.mutable_type() = graph::tensorType(type, shape.value_or(Shape{}));
  if (!shape) info.mutable_type()->mutable_tensor_type()->clear_shape();
  return info;
}

// ORT's TensorRT provider needs a name for each. TensorRT takes those of one name to be equal.
void nameOpenSizes(onnx::ValueInfoProto& input, size_t number) {
  auto& sizes = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].has_dim_value()) continue;
    sizes[axis].set_dim_param(fmt::format("input_{}_axis_{}", number, axis));
  }
}

graph::Attribute flattened(const char* key, const Boundary& boundary, bool values, size_t which) {
  Shape flat;
  for (const passes::ShapeRange& range : boundary.profile) {
    const Shape numbers = values ? range.integerValues()[which] : range.shapes[which];
    flat.push_back(std::ssize(numbers));
    flat.insert(flat.end(), numbers.begin(), numbers.end());
  }
  return graph::intsAttribute(key, flat);
}

class Assembler {
 public:
  Assembler(const ValueInfo& info, const Partition& partition, const EngineSettings& settings)
      : info_(info),
        partition_(partition),
        settings_(settings),
        proto_(info.model().toProto()),
        graph_(*proto_.mutable_graph()) {
    for (auto& tensor : *graph_.mutable_initializer()) weights_[tensor.name()] = &tensor;
  }

  graph::Model run(std::span<const Boundary> boundaries) {
    std::vector<onnx::NodeProto> engines;
    for (const Boundary& boundary : boundaries) {
      engines.push_back(engineFor(boundary, engines.size()));
    }
    auto nodes = std::exchange(*graph_.mutable_node(), {});
    for (int i = 0; i < nodes.size(); ++i) {
      if (partition_.engineOf[i] == kFallback) *graph_.add_node() = std::move(nodes[i]);
    }
    for (onnx::NodeProto& engine : engines) *graph_.add_node() = std::move(engine);
    tidy(boundaries);
    graph::Model model(std::move(proto_));
    if (!boundaries.empty()) model.importDomain(format::kDomain, 1);
    model.graph().sort();
    return model;
  }

 private:
  // With a profile, a size that it does not vary is fixed.
  std::optional<Shape> inputShape(const Boundary& boundary, size_t index) const {
    if (boundary.profile.empty()) return openShape(*boundary.inputs[index]);
    const auto& [minimum, usual, largest] = boundary.profile[index].shapes;
    Shape shape;
    std::ranges::transform(minimum, largest, std::back_inserter(shape),
                           [](int64_t a, int64_t b) { return a == b ? a : kDynamic; });
    return shape;
  }

  // ONNX's checker wants a rank for what a model takes and gives.
  std::optional<Shape> openShape(const Value& value) const {
    if (std::optional<Shape> known = info_.shape(value)) return known;
    return info_.rank(value) < 0 ? std::nullopt : std::optional(Shape(info_.rank(value), kDynamic));
  }

  onnx::ModelProto subgraphFor(const Boundary& boundary, size_t number) {
    onnx::ModelProto proto;
    proto.set_ir_version(proto_.ir_version());
    proto.set_producer_name("graft");
    *proto.mutable_opset_import() = proto_.opset_import();
    onnx::GraphProto& inner = *proto.mutable_graph();
    inner.set_name(engineName(number));
    for (const size_t place : boundary.nodes) {
      onnx::NodeProto& node = *graph_.mutable_node(static_cast<int>(place));
      *inner.add_node() = partition_.portable.contains(partition_.nodes[place]->outputs()[0])
                              ? node
                              : std::move(node);
    }
    for (const Value* weight : boundary.weights) {
      onnx::TensorProto& tensor = *weights_.at(weight->name());
      if (partition_.portable.contains(weight)) {
        *inner.add_initializer() = tensor;
      } else {
        inner.add_initializer()->Swap(&tensor);
      }
    }
    for (size_t i = 0; i < boundary.inputs.size(); ++i) {
      *inner.add_input() = declaration(*boundary.inputs[i], info_.type(*boundary.inputs[i]),
                                       inputShape(boundary, i));
      if (!boundary.profile.empty()) nameOpenSizes(*inner.mutable_input()->rbegin(), i);
    }
    for (const Value* output : boundary.outputs) {
      *inner.add_output() = declaration(*output, info_.type(*output), openShape(*output));
    }
    return proto;
  }

  std::string serialised(const Boundary& boundary, size_t number,
                         const std::vector<std::string>& names) {
    graph::Model model(subgraphFor(boundary, number));
    graph::Rewriter rewriter(model, "");
    for (size_t i = 0; i < names.size(); ++i) {
      rewriter.claimName(*model.graph().inputs()[i].value, names[i]);
    }
    for (const auto& entry : proto_.opset_import()) model.dropDomain(entry.domain());
    const onnx::ModelProto proto = model.release();
    if (proto.ByteSizeLong() > graph::kMaxMessageBytes) {
      throw badInput("{} would have over 2 GiB, the limit of one ONNX message", engineName(number))
          .hint("part it by keeping an op type out with --disable-op");
    }
    return proto.SerializeAsString();
  }

  std::vector<graph::Attribute> cpuAttributes(const Boundary& boundary) const {
    Shape early;
    for (const Value* input : boundary.inputs) early.push_back(isSetting(*input, info_) ? 1 : 0);
    std::vector attributes = {graph::stringAttribute(format::kBackend, format::kNativeBackend),
                              graph::intsAttribute(format::kShapeInputs, early)};
    Shape narrow;
    for (int64_t i = 0; i < std::ssize(boundary.nodes); ++i) {
      if (settings_.bf16.contains(partition_.nodes[boundary.nodes[i]])) narrow.push_back(i);
    }
    if (!narrow.empty()) attributes.push_back(graph::intsAttribute(format::kBf16Nodes, narrow));
    return attributes;
  }

  onnx::NodeProto engineFor(const Boundary& boundary, size_t number) {
    onnx::NodeProto node;
    node.set_name("graft/" + engineName(number));
    node.set_domain(format::kDomain);
    node.set_op_type(format::kOp);
    for (const Value* input : boundary.inputs) node.add_input(input->name());
    for (const Value* output : boundary.outputs) node.add_output(output->name());
    const auto set = [&](graph::Attribute attribute) -> graph::Attribute& {
      return *node.add_attribute() = std::move(attribute);
    };
    const bool forCpu = settings_.target == format::kCpuTarget;
    const bool hasQuantisers = forCpu && std::ranges::any_of(boundary.nodes, [&](size_t i) {
                                 return partition_.nodes[i]->has(graph::Trait::kQuantised);
                               });
    set(graph::intAttribute(format::kVersionKey,
                            hasQuantisers ? format::kQuantisedVersion : format::kFirstVersion));
    set(graph::stringAttribute(format::kTarget, settings_.target));
    const char* layers = partition_.hasHalf[number] ? "fp16" : "fp32";
    set(graph::stringAttribute(format::kPrecision, forCpu ? settings_.precision : layers));
    const std::vector<std::string> names = inputNamesOf(boundary, info_.model());
    if (!boundary.profile.empty()) {
      set(graph::intAttribute(format::kWorkspace, settings_.workspace));
      set(graph::stringAttribute(format::kInputNames, fmt::format("{}", fmt::join(names, ","))));
      for (size_t i = 0; i < format::kShapes.size(); ++i) {
        set(flattened(format::kShapes[i], boundary, /*values=*/false, i));
        set(flattened(format::kValues[i], boundary, /*values=*/true, i));
      }
    }
    if (forCpu) std::ranges::for_each(cpuAttributes(boundary), set);
    onnx::TensorProto& bytes =
        *set(graph::tensorAttribute(format::kSubgraph, Tensor(ElementType::kUint8, {0})))
             .mutable_t();
    bytes.set_raw_data(serialised(boundary, number, names));
    bytes.set_dims(0, std::ssize(bytes.raw_data()));
    return node;
  }

  // Drops what has moved into engines. ORT takes the types of an Engine's outputs from the graph.
  void tidy(std::span<const Boundary> boundaries) {
    std::unordered_set<std::string> moved;
    std::unordered_set<std::string> returned;
    for (const Boundary& boundary : boundaries) {
      for (const Value* weight : boundary.weights) moved.insert(weight->name());
    }
    for (size_t i = 0; i < partition_.nodes.size(); ++i) {
      const graph::Node& node = *partition_.nodes[i];
      for (const Value* output : node.outputs()) {
        if (output != nullptr && partition_.engineOf[i] != kFallback) moved.insert(output->name());
      }
    }
    for (size_t i = 0; i < partition_.nodes.size(); ++i) {
      if (partition_.engineOf[i] != kFallback) continue;
      for (const Value* input : partition_.nodes[i]->dependencies()) {
        if (input->isInitializer()) moved.erase(input->name());
      }
    }
    for (const auto& output : graph_.output()) {
      returned.insert(output.name());
      moved.erase(output.name());
    }
    moved.insert("");  // what is left of a weight that was swapped out
    eraseIf(*graph_.mutable_initializer(),
            [&](const auto& tensor) { return moved.contains(tensor.name()); });
    eraseIf(*graph_.mutable_value_info(),
            [&](const auto& info) { return moved.contains(info.name()); });
    for (const Boundary& boundary : boundaries) {
      for (const Value* output : boundary.outputs) {
        if (!returned.contains(output->name())) {
          *graph_.add_value_info() =
              declaration(*output, info_.type(*output), info_.shape(*output));
        }
      }
    }
  }

  const ValueInfo& info_;
  const Partition& partition_;
  const EngineSettings& settings_;
  onnx::ModelProto proto_;
  onnx::GraphProto& graph_;
  std::unordered_map<std::string, onnx::TensorProto*> weights_;
};

}  // namespace

std::string engineName(size_t number) { return fmt::format("engine_{}", number); }

std::vector<std::string> inputNamesOf(const Boundary& boundary, const graph::Model& model) {
  std::vector<std::string> names;
  for (const Value* input : boundary.inputs) {
    std::string name = input->name();
    if (name.find_first_of(":,;'\"* \t\n\\") != std::string::npos) {
      for (name = fmt::format("input_{}", names.size()); model.graph().find(name) != nullptr;) {
        name += '_';
      }
    }
    names.push_back(name);
  }
  return names;
}

graph::Model assemble(const ValueInfo& info, const Partition& partition,
                      std::span<const Boundary> boundaries, const EngineSettings& settings) {
  return Assembler(info, partition, settings).run(boundaries);
}

}  // namespace graft::compiler
