// The edits only append to a list of nodes, since an engine names its bfloat16 layers by number.
#include "ocr/top_classes.h"

#include "graph/rewriter.h"
#include "graph/tensor_proto.h"
#include "support/engine_format.h"

namespace graft::ocr {
namespace {

constexpr const char* kTopScore = "graft_top_score";
constexpr const char* kTopClass = "graft_top_class";

onnx::NodeProto* producerIn(onnx::GraphProto& graph, const std::string& value) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (std::ranges::count(node.output(), value) > 0) return &node;
  }
  return nullptr;
}

onnx::AttributeProto* attributeIn(onnx::NodeProto& node, std::string_view name) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

onnx::NodeProto& appendNode(onnx::GraphProto& graph, const char* op, const std::string& input,
                            const std::string& output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(op);
  node.add_input(input);
  node.add_output(output);
  return node;
}

// The engine knows no ranks when it fuses, so it looks for the axis -1.
void countAxisFromEnd(onnx::GraphProto& graph, const std::string& probabilities) {
  onnx::NodeProto* node = producerIn(graph, probabilities);
  while (node != nullptr && node->op_type() == "Identity") node = producerIn(graph, node->input(0));
  if (node == nullptr || node->op_type() != "Softmax") return;
  if (onnx::AttributeProto* axis = attributeIn(*node, "axis"); axis != nullptr && axis->i() == 2) {
    axis->set_i(-1);
  }
}

void appendReductions(onnx::ModelProto& model, bool isProbability) {
  constexpr int64_t kAxesAsInput = 18;
  onnx::GraphProto& graph = *model.mutable_graph();
  std::string scores(graph.output(0).name());
  if (isProbability) {
    countAxisFromEnd(graph, scores);
  } else {
    const std::string logits = std::exchange(scores, "graft_probabilities");
    *appendNode(graph, "Softmax", logits, scores).add_attribute() = graph::intAttribute("axis", -1);
  }
  onnx::NodeProto& max = appendNode(graph, "ReduceMax", scores, kTopScore);
  *max.add_attribute() = graph::intAttribute("keepdims", 0);
  if (std::ranges::any_of(model.opset_import(), [](const auto& entry) {
        return (entry.domain().empty() || entry.domain() == "ai.onnx") &&
               entry.version() >= kAxesAsInput;
      })) {
    max.add_input("graft_last_axis");
    *graph.add_initializer() = graph::protoFrom(Tensor::of<int64_t>({1}, {-1}));
    graph.mutable_initializer()->rbegin()->set_name(max.input(1));
  } else {
    *max.add_attribute() = graph::intsAttribute("axes", {-1});
  }
  onnx::NodeProto& argMax = appendNode(graph, "ArgMax", scores, kTopClass);
  *argMax.add_attribute() = graph::intAttribute("axis", -1);
  *argMax.add_attribute() = graph::intAttribute("keepdims", 0);
}

void declareTopClasses(onnx::GraphProto& graph) {
  *graph.add_value_info() = graph.output(0);
  const int32_t type = graph.output(0).type().tensor_type().elem_type();
  graph.clear_output();
  for (const auto& [name, elements] :
       {std::pair(kTopScore, type), {kTopClass, onnx::TensorProto::INT64}}) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(name);
    output.mutable_type()->mutable_tensor_type()->set_elem_type(elements);
  }
}

}  // namespace

void returnTopClasses(onnx::ModelProto& model, bool isProbability) {
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto* last = producerIn(graph, std::string(graph.output(0).name()));
  const bool inEngine = last != nullptr && last->domain() == engine_format::kDomain &&
                        last->op_type() == engine_format::kOp && last->output_size() == 1 &&
                        attributeIn(*last, engine_format::kBackend) != nullptr;
  onnx::ModelProto inner;
  onnx::TensorProto* bytes =
      inEngine ? attributeIn(*last, engine_format::kSubgraph)->mutable_t() : nullptr;
  if (inEngine && inner.ParseFromString(bytes->raw_data())) {
    appendReductions(inner, isProbability);
    declareTopClasses(*inner.mutable_graph());
    bytes->set_raw_data(inner.SerializeAsString());
    bytes->set_dims(0, std::ssize(bytes->raw_data()));
    last->set_output(0, kTopScore);
    last->add_output(kTopClass);
  } else {
    appendReductions(model, isProbability);
  }
  declareTopClasses(graph);
}

}  // namespace graft::ocr
