#include "passes/batch/unloop.h"

#include <numeric>

#include "graph/builder.h"
#include "passes/batch/dynamic_batch.h"
#include "passes/quantised/qdq_form.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Use;
using graph::Value;

template <class Named>
bool isOfBatchPass(const Named& named) {
  return named.name().starts_with(kBatchPrefix);
}

// The names of what crossed the edge of a Loop.
struct Edge {
  std::string image;
  std::vector<std::string> sequences;
  std::vector<std::string> stacks;
};

Edge inlineLoop(onnx::GraphProto& graph, const std::string& name) {
  auto& nodes = *graph.mutable_node();
  const auto place = std::ranges::find(nodes, name, &onnx::NodeProto::name);
  const onnx::NodeProto loop = std::move(*place);
  nodes.erase(place);
  const onnx::GraphProto& body = loop.attribute(0).g();
  for (const onnx::NodeProto& node : body.node()) {
    if (node.output(0) != body.output(0).name()) *graph.add_node() = node;  // that is the condition
  }
  graph.mutable_initializer()->MergeFrom(body.initializer());
  const auto connect = [&](const std::string& from, const std::string& to) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Identity");
    node.add_input(from);
    node.add_output(to);
  };
  Edge edge{body.input(0).name()};
  // Its number is 0, computed from the count so that both go once nothing reads it.
  onnx::NodeProto& first = *graph.add_node();
  first.set_op_type("Sub");
  first.add_input(loop.input(0));
  first.add_input(loop.input(0));
  first.add_output(edge.image);
  for (int i = 0; i < loop.output_size(); ++i) {
    const bool isCarried = i + 2 < loop.input_size();
    if (isCarried) connect(loop.input(i + 2), body.input(i + 2).name());
    if (loop.output(i).empty()) continue;
    connect(body.output(i + 1).name(), loop.output(i));
    (isCarried ? edge.sequences : edge.stacks).push_back(loop.output(i));
  }
  return edge;
}

bool movesTheBatch(const Node* node) {
  return node != nullptr && isOfBatchPass(*node) && node->isAnyOf({"Reshape", "Transpose"});
}

// One image's part of a batch of 1 is all of it.
void skipCutting(graph::Rewriter& rewriter, const Value& image) {
  for (const Use use : std::vector(image.uses().begin(), image.uses().end())) {
    Value& result = use.node->output();
    if (use.node->is("Gather") && isOfBatchPass(use.node->input(0))) {
      Value* whole = &use.node->input(0);
      while (isOfBatchPass(*whole) && movesTheBatch(whole->producer())) {
        whole = &whole->producer()->input(0);
      }
      if (!isOfBatchPass(*whole)) rewriter.replace(result, *whole);
    }
    if (!use.node->is("Mul")) continue;
    for (const Use bound : result.uses()) {
      if (bound.node->is("Slice")) rewriter.replace(bound.node->output(), bound.node->input(0));
    }
  }
}

// And the results of one image need no joining.
void skipJoining(graph::Builder& build, const Edge& edge) {
  graph::Rewriter& rewriter = build.rewriter();
  const graph::Graph& graph = rewriter.model().graph();
  for (const std::string& name : edge.sequences) {
    const Value& sequence = *graph.find(name);
    const Node& insertion = *sequence.producer()->input(0).producer();
    for (const Use use : sequence.uses()) rewriter.replace(use.node->output(), insertion.input(1));
  }
  for (const std::string& name : edge.stacks) {
    Value& stack = *graph.find(name);
    Value& one = stack.producer()->input(0);
    Value* joined = &stack;
    while (isOfBatchPass(*joined) && joined->uses().size() == 1 &&
           movesTheBatch(joined->uses()[0].node)) {
      joined = &joined->uses()[0].node->output();
    }
    if (joined != &stack && !isOfBatchPass(*joined)) {
      rewriter.replace(*joined, one);
    } else {
      rewriter.supersede(stack, *build.unsqueeze(&one, 0));
    }
  }
}

// DynamicQuantizeLinear's own arithmetic, for each entry of the first axis.
void quantiseByImage(graph::Builder& build, Node& node, size_t rank) {
  std::vector<int64_t> axes(rank - 1);
  std::iota(axes.begin(), axes.end(), 1);
  Value* x = &node.input(0);
  Value* nought = build.floatScalar(0);
  Value* low = build.op("Min", {build.reduce("ReduceMin", x, axes, false), nought});
  Value* high = build.op("Max", {build.reduce("ReduceMax", x, axes, false), nought});
  Value* step = build.div(build.sub(high, low), build.floatScalar(255));
  Value* scale = build.where(build.less(low, high), step, build.floatScalar(1));
  Value* zero = build.cast(build.op("Round", {build.div(build.sub(nought, low), scale)}),
                           ElementType::kUint8);
  const graph::Attribute axis = graph::intAttribute("axis", 0);
  Value* bytes = build.op("QuantizeLinear", {x, scale, zero}, {axis});
  for (const Use use : node.output().uses()) graph::Rewriter::setAttribute(*use.node, axis);
  const std::array results = {bytes, scale, zero};
  for (size_t i = 0; i < results.size(); ++i) {
    build.rewriter().supersede(node.output(i), *results[i]);
  }
}

// False if one of them does not have the image on its first axis, or has another use than a layer.
bool quantiseByImage(graph::Model& model, const graph::ShapeTable& shapes) {
  graph::Rewriter rewriter(model, "graft/qdq/");
  graph::Builder build(rewriter);
  const auto dequantises = [](Use use) { return use.node->is("DequantizeLinear"); };
  for (Node* node : model.graph().nodes()) {
    if (!node->has(graph::Trait::kDynamicRange)) continue;
    const Shape shape = shapes.at(node->input(0)).shape.value_or(Shape{});
    if (!node->is("DynamicQuantizeLinear") || shape.size() < 2 || shape[0] != 1) return false;
    for (const Value* output : node->outputs()) {
      if (output == nullptr || !std::ranges::all_of(output->uses(), dequantises)) return false;
    }
    quantiseByImage(build, *node, shape.size());
  }
  rewriter.finish();
  return true;
}

}  // namespace

std::optional<graph::Model> withoutImageLoop(const graph::Model& model, const Inputs& inputs) {
  const std::vector<Node*> nodes = model.graph().nodes();
  const auto loop = std::ranges::find_if(nodes, [](const Node* node) {
    return node->is("Loop") && isOfBatchPass(*node) && node->holds(graph::Trait::kDynamicRange);
  });
  if (loop == nodes.end()) return std::nullopt;
  onnx::ModelProto proto = model.toProto();
  const Edge edge = inlineLoop(*proto.mutable_graph(), (*loop)->name());
  graph::Model flat(std::move(proto));
  graph::Rewriter rewriter(flat, kBatchPrefix);
  graph::Builder build(rewriter);
  skipCutting(rewriter, *flat.graph().find(edge.image));
  skipJoining(build, edge);
  rewriter.clearValueInfo();
  rewriter.redeclare([&](const Value& value, onnx::TypeProto& type) {
    const Input* input = inputs.find(value.name());
    if (!type.has_tensor_type() || (input != nullptr && !input->batchAxis)) return;
    if (input == nullptr) return type.mutable_tensor_type()->clear_shape();
    const auto axis = static_cast<int>(input->batchAxis.value());
    type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_dim_value(1);
  });
  rewriter.finish();
  return flat;
}

std::optional<graph::Model> withScalesPerImage(const graph::Model& model, const Inputs& inputs,
                                               const runtime::SessionOptions& session) {
  std::optional<graph::Model> flat = withoutImageLoop(model, inputs);
  if (!flat) return std::nullopt;
  lowerToQdq(*flat);
  allowPerChannelScales(*flat);
  const Inputs single = inputs.after(*flat);
  if (!quantiseByImage(*flat, measurement(*flat, single, session).shapes)) return std::nullopt;
  Warnings ignored;
  const int64_t size = inputs.hasOpenBatch() ? kDynamic : inputs.batch();
  if (makeBatchDynamic(*flat, measurement(*flat, single, session), size, ignored).loopedNodes > 0 &&
      withoutImageLoop(*flat, inputs)) {
    return std::nullopt;
  }
  graph::Rewriter(*flat, kBatchPrefix).redeclare([&](const Value& value, onnx::TypeProto& type) {
    for (const auto declarations : {model.graph().inputs(), model.graph().outputs()}) {
      for (const graph::Declaration& old : declarations) {
        if (old.value->name() == value.name()) type = old.proto.type();
      }
    }
  });
  return flat;
}

}  // namespace graft::passes
