#include "passes/quantised/qdq_form.h"

#include <map>

#include "graph/builder.h"
#include "passes/opset.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Value;

// An integer layer and what scales its sums.
struct IntegerLayer {
  struct Operand {
    Value* value;
    Value* scale;
    /// May be null.
    Value* zero;
  };

  Node* node;
  Operand input;
  Operand weights;
  /// The value that is replaced. It has a scale if it is 8-bit.
  Operand result;
  Value* bias = nullptr;

  bool isConvolution() const { return node->has(graph::Trait::kConvolution); }
};

int64_t countOf(const Value* constant) {
  return constant == nullptr ? 1 : constant->view().value().size();
}

bool isKnown(const Value* value) { return value == nullptr || value->view().has_value(); }

Node* soleUser(const Value& value, std::string_view op) {
  const bool one = value.uses().size() == 1 && !value.isOutput();
  Node* user = one ? value.uses()[0].node : nullptr;
  return user != nullptr && user->is(op) && &user->graph() == &value.graph() ? user : nullptr;
}

// The scale that goes with an integer layer's input, of the two that `scales` multiplies. A stored
// one comes first.
Value* scaleOfInput(const Node& layer, const Node& scales) {
  const Node* range = layer.input(0).producer();
  Value* zero = layer.optionalInput(2);
  if (range != nullptr && range->is("DynamicQuantizeLinear")) {
    Value* own = &range->output(1);
    return zero == &range->output(2) && std::ranges::count(scales.inputs(), own) == 1 ? own
                                                                                      : nullptr;
  }
  Value* first = &scales.input(0);
  const bool fits = isKnown(first) && isKnown(zero) && countOf(first) == 1 && countOf(zero) == 1 &&
                    first->view().value().shape().size() <= 1;
  return fits ? first : nullptr;
}

// The sums may get a bias. They are then cast, and multiplied by the product of two scales.
std::optional<IntegerLayer> readScaled(Node& node) {
  const Node* biased = node.is("MatMulInteger") ? soleUser(node.output(), "Add") : nullptr;
  const Node* cast = soleUser((biased != nullptr ? *biased : node).output(), "Cast");
  const Node* product = cast == nullptr ? nullptr : soleUser(cast->output(), "Mul");
  if (product == nullptr || cast->intAttribute("to", 0) != onnx::TensorProto::FLOAT) {
    return std::nullopt;
  }
  const Node* scales = product->input(&product->input(0) == &cast->output() ? 1 : 0).producer();
  Value* own = scales != nullptr && scales->is("Mul") ? scaleOfInput(node, *scales) : nullptr;
  if (own == nullptr) return std::nullopt;
  Value* steps = &scales->input(&scales->input(0) == own ? 1 : 0);
  Value* bias = biased != nullptr ? &biased->input(1) : nullptr;
  if (bias != nullptr &&
      !(isKnown(bias) && isKnown(own) && isKnown(steps) &&
        bias->view().value().shape().size() == 1 && countOf(bias) >= countOf(steps))) {
    return std::nullopt;
  }
  // A list would broadcast along a convolution's width, not its channels.
  if (!isKnown(steps) || steps->view().value().shape().size() > 1 ||
      (node.is("ConvInteger") && countOf(steps) != 1)) {
    return std::nullopt;
  }
  return IntegerLayer{&node,
                      {&node.input(0), own, node.optionalInput(2)},
                      {&node.input(1), steps, node.optionalInput(3)},
                      {&product->output()},
                      bias};
}

std::optional<IntegerLayer> readStatic(Node& node) {
  const auto operand = [&](Value& value, size_t scale) {
    return IntegerLayer::Operand{&value, &node.input(scale), &node.input(scale + 1)};
  };
  const IntegerLayer layer{&node, operand(node.input(0), 1), operand(node.input(3), 4),
                           operand(node.output(), 6), node.optionalInput(8)};
  for (const Value* one :
       {layer.input.scale, layer.input.zero, layer.result.scale, layer.result.zero}) {
    if (!isKnown(one) || countOf(one) != 1) return std::nullopt;
  }
  return isKnown(layer.bias) ? std::optional(layer) : std::nullopt;
}

std::vector<IntegerLayer> findLayers(const graph::Model& model) {
  std::vector<IntegerLayer> layers;
  for (Node* node : model.graph().nodes()) {
    std::optional<IntegerLayer> layer;
    if (node->isAnyOf({"QLinearConv", "QLinearMatMul"})) layer = readStatic(*node);
    if (node->isAnyOf({"ConvInteger", "MatMulInteger"})) layer = readScaled(*node);
    if (!layer) continue;
    const auto [weights, scale, zero] = layer->weights;
    if (!isKnown(scale) || !isKnown(zero) || scale->view().value().type() != ElementType::kFloat ||
        scale->view().value().shape().size() > 1) {
      continue;
    }
    const int64_t count = std::max(countOf(scale), countOf(zero));
    const std::optional<Tensor> stored = weights->view();
    const bool fits =
        stored && stored->shape().size() >= 2 &&
        count == (layer->isConvolution() ? stored->shape()[0] : stored->shape().back());
    if (fits || (count == 1 && (stored || !layer->isConvolution()))) layers.push_back(*layer);
  }
  return layers;
}

class Lowering {
 public:
  explicit Lowering(graph::Model& model) : rewriter_(model, "graft/qdq/"), build_(rewriter_) {}

  void lower(const IntegerLayer& layer) {
    std::vector<Value*> inputs = {inputOf(layer), weightsOf(layer)};
    if (layer.bias != nullptr && layer.isConvolution()) inputs.push_back(biasOf(layer));
    Value* result =
        build_.op(layer.isConvolution() ? "Conv" : "MatMul", inputs, layer.node->attributes());
    graph::Rewriter::takeName(*result->producer(), *layer.node);
    if (layer.bias != nullptr && !layer.isConvolution()) result = build_.add(result, biasOf(layer));
    if (layer.result.scale != nullptr) {
      result = build_.op("QuantizeLinear", {result, layer.result.scale, layer.result.zero});
    }
    replaced_.emplace_back(layer.result.value, result);
  }

  void finish() {
    for (const auto& [old, result] : replaced_) rewriter_.supersede(*old, *result);
    rewriter_.finish();
  }

 private:
  Value* inputOf(const IntegerLayer& layer) {
    const auto [value, scale, zero] = layer.input;
    Value*& real = inputs_[{value, scale, zero}];
    if (real == nullptr) {
      real = zero == nullptr ? build_.op("DequantizeLinear", {value, scale})
                             : build_.op("DequantizeLinear", {value, scale, zero});
    }
    return real;
  }

  // One number becomes a list, if the other parameter is one.
  Value* listOf(Value* parameter, int64_t count) {
    const Tensor given = parameter->view().value();
    if (given.size() == count) return parameter;
    return build_.constant(Tensor::stack(std::vector(count, given.reshaped({1}))));
  }

  Value* weightsOf(const IntegerLayer& layer) {
    const auto [value, scale, zero] = layer.weights;
    const int64_t count = std::max(countOf(scale), countOf(zero));
    std::vector<Value*> inputs = {value, listOf(scale, count)};
    if (zero != nullptr) inputs.push_back(listOf(zero, count));
    if (count == 1) return build_.op("DequantizeLinear", inputs);
    return build_.op("DequantizeLinear", inputs,
                     {graph::intAttribute("axis", layer.isConvolution() ? 0 : -1)});
  }

  Value* biasOf(const IntegerLayer& layer) {
    const Tensor bias = layer.bias->constant().value().cast(ElementType::kFloat);
    const Tensor steps = layer.weights.scale->constant().value();
    const float scale = layer.input.scale->constant().value().values<float>()[0];
    for (int64_t i = 0; float& term : bias.values<float>()) {
      term *= scale * steps.values<float>()[i++ % steps.size()];
    }
    return build_.constant(bias);
  }

  graph::Rewriter rewriter_;
  graph::Builder build_;
  std::map<std::array<Value*, 3>, Value*> inputs_;
  std::vector<std::pair<Value*, Value*>> replaced_;
};

}  // namespace

void allowPerChannelScales(graph::Model& model) {
  constexpr int64_t kPerChannel = 13;
  if (model.opset() < kPerChannel) changeOpset(model, kPerChannel);
}

bool lowerToQdq(graph::Model& model) {
  const auto isPerChannel = [](const IntegerLayer& layer) {
    return countOf(layer.weights.scale) > 1 || countOf(layer.weights.zero) > 1;
  };
  if (std::ranges::any_of(findLayers(model), isPerChannel)) allowPerChannelScales(model);
  const std::vector<IntegerLayer> layers = findLayers(model);
  if (layers.empty()) return false;
  Lowering lowering(model);
  for (const IntegerLayer& layer : layers) lowering.lower(layer);
  lowering.finish();
  return true;
}

}  // namespace graft::passes
