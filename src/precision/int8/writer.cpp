#include "precision/int8/writer.h"

#include "graph/builder.h"

namespace graft::precision {
namespace {

using graph::Node;
using graph::Value;

class QdqWriter {
 public:
  QdqWriter(graph::Model& model, const Network& network, const Calibration& calibration,
            std::span<const size_t> chosen)
      : graph_(model.graph()),
        network_(network),
        calibration_(calibration),
        chosen_(chosen),
        quantised_(network.quantised(chosen)),
        rewriter_(model, "graft/int8/"),
        build_(rewriter_) {}

  void run() {
    const std::vector<Node*> nodes = graph_.nodes();
    std::unordered_set<const Node*> layers;
    for (const size_t place : chosen_) {
      layers.insert(graph_.find(network_.layers[place].output)->producer());
    }
    const std::vector<graph::Use> others = usesOfBytes(nodes, layers);
    for (const size_t place : chosen_) {
      writeLayer(network_.layers[place], calibration_.layers[place]);
    }
    for (const auto [node, index] : others) {
      const Activation tensor{node->input(index).name()};
      rewriter_.setInput(*node, index, node->is("Add") ? residualOf(tensor) : bytesOf(tensor));
    }
    for (const size_t place : chosen_) addBias(network_.layers[place], calibration_.layers[place]);
    rewriter_.finish();
  }

 private:
  bool isSymmetric() const { return calibration_.scheme == Scheme::kSymmetric; }
  bool isCarried(const Value& value) const {
    return network_.carried.contains(value.name()) && quantised_.contains({value.name()});
  }

  // Where an 8-bit tensor has no other reader than these, its floats need never be stored.
  std::vector<graph::Use> usesOfBytes(const std::vector<Node*>& nodes,
                                      const std::unordered_set<const Node*>& layers) const {
    std::unordered_set<const Node*> replaced = layers;
    std::vector<graph::Use> uses;
    const auto takesBytes = [&](const graph::Use& use) {
      return &use.node->graph() == &graph_ &&
             (network_.isResidual(*use.node) ||
              (!isSymmetric() && use.node->has(graph::Trait::kReadsShape)));
    };
    for (const Node* node : nodes | std::views::reverse) {
      bool isReplaced = true;
      for (const Value* value : node->outputs()) {
        const bool needsFloats = value == nullptr || value->isOutput() ||
                                 !quantised_.contains({value->name()}) ||
                                 !std::ranges::all_of(value->uses(), [&](const graph::Use& use) {
                                   return replaced.contains(use.node) || takesBytes(use);
                                 });
        isReplaced &= !needsFloats && isCarried(*value);
        if (!needsFloats) std::ranges::copy_if(value->uses(), std::back_inserter(uses), takesBytes);
      }
      if (isReplaced) replaced.insert(node);
    }
    return uses;
  }

  // One number of each channel.
  template <class T>
  Tensor listOf(const Activation& tensor, T TensorScales::Channel::* member) const {
    const std::vector<TensorScales::Channel>& channels = calibration_.tensors.at(tensor).channels;
    Tensor list(kElementType<T>, {std::ssize(channels)});
    std::ranges::transform(channels, list.values<T>().begin(), member);
    return list;
  }

  Tensor factorsOf(const Activation& tensor) const {
    return listOf(tensor, &TensorScales::Channel::factor);
  }

  Value* perChannel(const char* op, Value* value, const Activation& tensor, const Tensor& steps) {
    return build_.op(op,
                     {value, build_.constant(steps),
                      build_.constant(listOf(tensor, &TensorScales::Channel::zero))},
                     {graph::intAttribute("axis", tensor.axis)});
  }

  Value* bytesOf(const Activation& tensor) {
    if (const auto known = bytes_.find(tensor); known != bytes_.end()) return known->second;
    Value* value = graph_.find(tensor.name);
    if (network_.isCarried(tensor)) {
      carry(*value->producer());
      return bytes_.at(tensor);
    }
    return bytes_[tensor] = perChannel("QuantizeLinear", value, tensor, factorsOf(tensor));
  }

  // The same node once more, on bytes.
  void carry(const Node& node) {
    const std::vector<ChannelRange>& parts = network_.carried.at(node.output().name());
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    for (size_t i = 0; i < parts.size(); ++i) inputs[i] = bytesOf({parts[i].name});
    if (node.is("Slice")) {
      bytes_[{node.output().name()}] =
          build_.slice(inputs[0], 1, parts[0].first, parts[0].first + parts[0].count);
      return;
    }
    const Node& twin = rewriter_.add({node.op(), inputs, node.attributes(), node.outputs().size()});
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      bytes_[{node.output(i).name()}] = &twin.output(i);
    }
  }

  Value* roundedSymmetrically(Value* value, float step) {
    Value* scale = build_.floatScalar(step);
    Value* zero = build_.constant(Tensor(ElementType::kInt8, {}));
    return build_.op("DequantizeLinear",
                     {build_.op("QuantizeLinear", {value, scale, zero}), scale, zero});
  }

  // It lacks the factors that the weights have taken in.
  Value* layerInputOf(const Activation& tensor) {
    Value*& input = layerInputs_[tensor];
    if (input != nullptr) return input;
    const TensorScales& scales = calibration_.tensors.at(tensor);
    const Tensor factors = factorsOf(tensor);
    if (!isSymmetric()) {
      std::ranges::fill(factors.values<float>(), 1.0F);
      return input = perChannel("DequantizeLinear", bytesOf(tensor), tensor, factors);
    }
    Value* value = graph_.find(tensor.name);
    if (scales.isSmoothed()) {
      Shape shape(tensor.axis == 1 ? network_.shapes.of(*value).size() - 1 : 1, 1);
      shape[0] = factors.size();
      for (float& x : factors.values<float>()) x = 1 / x;
      value = build_.mul(value, build_.constant(factors.reshaped(shape)));
    }
    return input = roundedSymmetrically(value, scales.step);
  }

  Value* residualOf(const Activation& tensor) {
    const TensorScales& scales = calibration_.tensors.at(tensor);
    if (!isSymmetric()) {
      return perChannel("DequantizeLinear", bytesOf(tensor), tensor, factorsOf(tensor));
    }
    return roundedSymmetrically(graph_.find(tensor.name), scales.plainStep);
  }

  void writeLayer(const WeightedLayer& layer, const LayerIntegers& integers) {
    Node& node = *graph_.find(layer.output)->producer();
    rewriter_.setInput(node, 0, layerInputOf(layer.input));
    rewriter_.setInput(
        node, 1,
        build_.op("DequantizeLinear",
                  {build_.constant(integers.weights), build_.constant(integers.steps),
                   build_.constant(Tensor(ElementType::kInt8, {layer.outputs}))},
                  {graph::intAttribute("axis", layer.outputsLast ? 1 : 0)}));
    if (!node.is("MatMul")) rewriter_.setInput(node, 2, build_.constant(integers.bias));
  }

  // A MatMul has no bias of its own. Runtimes fuse one Add after it, and so that one is reused.
  void addBias(const WeightedLayer& layer, const LayerIntegers& integers) {
    Value& product = *graph_.find(layer.output);
    if (!product.producer()->is("MatMul")) return;
    Tensor bias = Tensor::of<float>({layer.outputs}, {integers.bias.values<float>().begin(),
                                                      integers.bias.values<float>().end()});
    if (product.uses().size() == 1 && !product.isOutput() && product.uses()[0].node->is("Add")) {
      const auto [add, index] = product.uses()[0];
      const std::optional<Tensor> terms = add->input(1 - index).view();
      if (terms && terms->shape() == bias.shape()) {
        std::ranges::transform(bias.values<float>(), terms->values<const float>(),
                               bias.values<float>().begin(), std::plus());
        return rewriter_.setInput(*add, 1 - index, build_.constant(bias));
      }
    }
    rewriter_.supersede(product, *build_.add(&product, build_.constant(bias)));
  }

  graph::Graph& graph_;
  const Network& network_;
  const Calibration& calibration_;
  std::span<const size_t> chosen_;
  std::set<Activation> quantised_;
  graph::Rewriter rewriter_;
  graph::Builder build_;
  std::map<Activation, Value*> bytes_;
  std::map<Activation, Value*> layerInputs_;
};

}  // namespace

graph::Model withInt8Layers(const Network& network, const Calibration& calibration,
                            std::span<const size_t> chosen) {
  graph::Model model(network.model.toProto());
  QdqWriter(model, network, calibration, chosen).run();
  return model;
}

}  // namespace graft::precision
