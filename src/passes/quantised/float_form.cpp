#include "passes/quantised/float_form.h"

#include "graph/builder.h"
#include "graph/dataflow.h"
#include "passes/quantised/qdq_form.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

bool worksOnFloatsToo(const Node& node) {
  return (node.has(Trait::kView | Trait::kCuts | Trait::kResizes | Trait::kReadsShape) ||
          node.isAnyOf(
              {"Concat", "DepthToSpace", "Gather", "MaxPool", "SpaceToDepth", "Transpose"})) &&
         !node.is("Cast");
}

// Quantisers drop a ReLU or a Clip where the range of the integers does its work.
Value* withItsClamp(graph::Builder& build, const Node& quantiser) {
  Value* x = &quantiser.input(0);
  const Value* given = quantiser.optionalInput(2);
  const std::optional<Tensor> scale =
      quantiser.is("QuantizeLinear") ? quantiser.input(1).view() : std::nullopt;
  const std::optional<Tensor> zero =
      given == nullptr ? Tensor(ElementType::kUint8, {}) : given->view();
  if (!scale || !zero || scale->size() != 1 || x->producer() == nullptr ||
      !(x->producer()->has(Trait::kLayer) || x->producer()->is("Add"))) {
    return x;
  }
  const float lowest = zero->type() == ElementType::kInt8 ? -128 : 0;
  if (zero->cast(ElementType::kFloat).values<float>()[0] != lowest) return x;
  const float top = 255 * scale->cast(ElementType::kFloat).values<float>()[0];
  const auto bound = [&](float number) {
    return build.constant(Tensor::of<float>({}, {number}).cast(scale->type()));
  };
  return build.op("Clip", {x, bound(0), bound(top)});
}

}  // namespace

bool isSymmetricQdq(const graph::Model& model) {
  const graph::ValueSet varying = graph::dependingOnInputs(model);
  const graph::ShapeTable types = graph::inferShapes(model);
  const auto isOther = [&](const Node& node) {
    if (!node.has(Trait::kQuantised)) return false;
    if (!node.has(Trait::kQdq) || !node.isStandard()) return true;
    const Value& bytes = node.is("QuantizeLinear") ? node.output() : node.input(0);
    const Value* zero = node.optionalInput(2);
    const std::optional<Tensor> numbers = zero == nullptr ? std::nullopt : zero->view();
    const Shape* scales = types.find(node.input(1));
    return types.at(bytes).type != ElementType::kInt8 ||
           (numbers && std::ranges::count(numbers->bytes(), std::byte{}) != numbers->size()) ||
           (varying.contains(&bytes) && scales != nullptr && elementCount(*scales) != 1);
  };
  return model.graph().findNode(Trait::kQuantised) != nullptr &&
         model.graph().findNode(isOther) == nullptr;
}

void removeQuantisers(graph::Model& model) {
  allowPerChannelScales(model);
  lowerToQdq(model);
  const graph::ValueSet varying = graph::dependingOnInputs(model);
  graph::Rewriter rewriter(model, "graft/float/");
  graph::Builder build(rewriter);
  graph::ValueSet widened;
  std::vector<std::pair<Value*, Value*>> bypasses;
  const auto refuse = [](const std::string& what) {
    return badInput("the model cannot be quantised anew: {}", what)
        .hint("use the float model that it was made from, or compile it for the CPU as it is");
  };
  for (Node* node : model.graph().nodes()) {
    const bool takesBytes = graph::usesAny(*node, widened);
    if (node->isAnyOf({"QuantizeLinear", "DynamicQuantizeLinear"})) {
      if (!varying.contains(&node->output())) continue;
      widened.insert(&node->output());
      bypasses.emplace_back(&node->output(), withItsClamp(build, *node));
    } else if (node->is("DequantizeLinear")) {
      if (takesBytes) bypasses.emplace_back(&node->output(), &node->input(0));
    } else if (node->holds(Trait::kQuantised) || (takesBytes && !worksOnFloatsToo(*node))) {
      throw refuse(node->describe() + " works on its integers");
    } else if (takesBytes && !node->has(Trait::kReadsShape)) {
      widened.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  for (const graph::Declaration& output : model.graph().outputs()) {
    if (widened.contains(output.value)) {
      throw refuse("its output '" + output.value->name() + "' is 8-bit");
    }
  }
  for (const auto& [old, real] : bypasses | std::views::reverse) rewriter.replace(*old, *real);
  rewriter.clearValueInfo();
  rewriter.finish();
}

}  // namespace graft::passes
