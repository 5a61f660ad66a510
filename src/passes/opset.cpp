#include "passes/opset.h"

#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/version_converter/convert.h>

#include <unordered_map>
#include <unordered_set>

#include "graph/rewriter.h"
#include "graph/shapes.h"
#include "graph/tensor_proto.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

int64_t irVersionFor(int64_t opset) {
  // The first opset of each IR version from 4 on.
  constexpr std::array<int64_t, 10> kFirstOpsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + std::ranges::count_if(kFirstOpsets, [&](int64_t first) { return first <= opset; });
}

// The converter's assertions read "file:line: function: Assertion `...` failed: reason".
std::string reasonOf(const std::exception& error) {
  const std::string text = error.what();
  constexpr std::string_view kMark = "failed: ";
  const size_t at = text.rfind(kMark);
  return at == std::string::npos ? text : text.substr(at + kMark.size());
}

// The converter knows no plugin in the standard domain, but it passes over other domains.
constexpr const char* kParked = "graft.parked";

void park(onnx::NodeProto& node, bool away) {
  if (away && node.domain().empty() && onnx::OpSchemaRegistry::Schema(node.op_type()) == nullptr) {
    node.set_domain(kParked);
  } else if (!away && node.domain() == kParked) {
    node.clear_domain();
  }
  for (auto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    for (auto& inner : *attribute.mutable_g()->mutable_node()) park(inner, away);
  }
}

// ONNX's converter takes time for the square of the nodes, and copies the weights several times. So
// it gets a slice of the nodes at a time, with all but the smallest constants as inputs.
class SliceConverter {
 public:
  SliceConverter(const graph::Model& model, int64_t version)
      : model_(model),
        version_(version),
        types_(graph::inferShapes(model)),
        outline_(model.toProto(graph::Graph::Weights::kLent)) {}

  /// The graph's new nodes, and the weights that they add.
  onnx::GraphProto run() {
    constexpr size_t kSlice = 128;
    const std::vector<graph::Node*> nodes = model_.graph().nodes();
    for (size_t first = 0; first < nodes.size(); first += kSlice) {
      const auto slice = std::span(nodes).subspan(first, std::min(kSlice, nodes.size() - first));
      const onnx::ModelProto before = cut(slice, first);
      onnx::ModelProto after =
          onnx::version_conversion::ConvertVersion(before, static_cast<int>(version_));
      take(before.graph(), *after.mutable_graph(), first);
    }
    return std::move(result_);
  }

 private:
  void declare(onnx::ValueInfoProto& info, const graph::Value& value) const {
    info.set_name(value.name());
    const graph::ShapeTable::Entry& entry = types_.at(value);
    if (!entry.isTensor || entry.type == ElementType::kUnknown) return;
    *info.mutable_type() = graph::tensorType(entry.type, entry.shape.value_or(Shape{}));
    if (!entry.shape) info.mutable_type()->mutable_tensor_type()->clear_shape();
  }

  onnx::ModelProto cut(std::span<graph::Node* const> slice, size_t first) const {
    constexpr int64_t kMaxEntries = 64;
    onnx::ModelProto proto;
    proto.set_ir_version(std::max<int64_t>(model_.irVersion(), 4));
    *proto.mutable_opset_import() = outline_.opset_import();
    proto.add_opset_import()->set_domain(kParked);
    proto.mutable_opset_import()->rbegin()->set_version(1);
    onnx::GraphProto& graph = *proto.mutable_graph();
    std::unordered_set<const graph::Value*> known;
    for (const graph::Node* node : slice) {
      for (const graph::Value* input : node->dependencies()) {
        if (!known.insert(input).second) continue;
        if (const auto constant = input->view(); constant && constant->size() <= kMaxEntries) {
          (*graph.add_initializer() = graph::protoFrom(*constant)).set_name(input->name());
        } else {
          declare(*graph.add_input(), *input);
        }
      }
      park(*graph.add_node() = outline_.graph().node(static_cast<int>(first++)), true);
      for (const graph::Value* output : node->outputs()) {
        if (output != nullptr && known.insert(output).second) declare(*graph.add_output(), *output);
      }
    }
    return proto;
  }

  // The converter numbers its new values from the start for each slice.
  void take(const onnx::GraphProto& before, onnx::GraphProto& converted, size_t slice) {
    std::unordered_set<std::string> old = {""};
    for (const auto& node : before.node()) old.insert(node.output().begin(), node.output().end());
    for (const auto& input : before.input()) old.insert(input.name());
    for (const auto& tensor : before.initializer()) old.insert(tensor.name());
    const auto rename = [&](std::string& name) {
      if (old.contains(name)) return false;
      name = fmt::format("graft/opset{}/{}{}", version_, slice, name);
      return true;
    };
    for (onnx::NodeProto& node : *converted.mutable_node()) {
      std::ranges::for_each(*node.mutable_input(), rename);
      std::ranges::for_each(*node.mutable_output(), rename);
      park(*result_.add_node() = std::move(node), false);
    }
    for (onnx::TensorProto& tensor : *converted.mutable_initializer()) {
      if (rename(*tensor.mutable_name())) *result_.add_initializer() = std::move(tensor);
    }
  }

  const graph::Model& model_;
  int64_t version_;
  graph::ShapeTable types_;
  onnx::ModelProto outline_;
  onnx::GraphProto result_;
};

// The converter goes through a graph form of its own that forgets annotations. So each node that
// survived gets its other fields back.
void adoptNodes(NodeList& nodes, NodeList& converted) {
  std::unordered_map<std::string, onnx::NodeProto*> before;
  for (auto& node : nodes) {
    if (node.output_size() > 0) before[node.output(0)] = &node;
  }
  for (auto& node : converted) {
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
  nodes.Swap(&converted);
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

  onnx::GraphProto converted;
  try {
    converted = SliceConverter(model, version).run();
  } catch (const std::exception& error) {
    throw badInput("the model cannot go from opset {} to {}: {}", model.opset(), version,
                   reasonOf(error));
  }
  // From IR version 4 on, a weight that is also an input is no longer a constant to the runtime.
  if (model.irVersion() < 4) graph::Rewriter(model, "").unlistWeights();
  model.raiseIrVersion(irVersionFor(version));
  onnx::ModelProto proto = model.release();
  adoptNodes(*proto.mutable_graph()->mutable_node(), *converted.mutable_node());
  proto.mutable_graph()->mutable_initializer()->MergeFrom(converted.initializer());
  for (auto& entry : *proto.mutable_opset_import()) {
    if (entry.domain().empty() || entry.domain() == "ai.onnx") entry.set_version(version);
  }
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
