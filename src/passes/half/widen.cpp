#include "graph/builder.h"
#include "graph/tensor_proto.h"
#include "passes/half/half.h"

namespace graft::passes {
namespace {

void widenTypes(onnx::GraphProto& graph, bool nested) {
  graph.clear_value_info();
  for (auto* list : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& info : *list) {
      if (nested && info.type().tensor_type().elem_type() == onnx::TensorProto::FLOAT16) {
        info.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
      }
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) widenTypes(*attribute.mutable_g(), true);
      if ((attribute.name() == "to" || attribute.name() == "dtype") &&
          attribute.i() == onnx::TensorProto::FLOAT16) {
        attribute.set_i(onnx::TensorProto::FLOAT);
      }
    }
  }
}

}  // namespace

void widenHalf(graph::Model& model) {
  graph::Rewriter(model, "").unlistWeights();
  onnx::ModelProto proto = model.release();
  graph::forEachTensor(proto, [](onnx::TensorProto& tensor) {
    if (tensor.data_type() != onnx::TensorProto::FLOAT16) return;
    onnx::TensorProto wide =
        graph::protoFrom(graph::viewOf(tensor).value().cast(ElementType::kFloat));
    wide.set_name(tensor.name());
    tensor = std::move(wide);
  });
  widenTypes(*proto.mutable_graph(), false);
  model = graph::Model(std::move(proto));
  graph::Rewriter rewriter(model, "graft/float/");
  graph::Builder build(rewriter);
  for (const graph::Declaration* feed : model.graph().feeds()) {
    if (feed->type() != ElementType::kHalf || feed->value->isOutput()) continue;
    rewriter.replace(*feed->value, *build.cast(feed->value, ElementType::kFloat));
  }
  for (const graph::Declaration& output : model.graph().outputs()) {
    if (output.type() != ElementType::kHalf || output.value->producer() == nullptr) continue;
    rewriter.replaceOutput(*output.value, *build.cast(output.value, ElementType::kHalf));
  }
  rewriter.finish();
}

}  // namespace graft::passes
