#include "precision/int8/network.h"

#include "graph/cost.h"
#include "graph/dataflow.h"
#include "passes/fold_weights.h"
#include "passes/half/half.h"

namespace graft::precision {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

std::optional<WeightedLayer> readLayer(const Node& node, const graph::ShapeTable& shapes) {
  if (!node.isAnyOf({"Conv", "Gemm", "MatMul"}) || !passes::isLearnedLayer(node, shapes)) {
    return std::nullopt;
  }
  const std::optional<Tensor> weights = node.input(1).view();
  const Shape* input = shapes.find(node.input(0));
  const auto isFinite = [](float x) { return std::isfinite(x); };
  if (!weights || weights->type() != ElementType::kFloat || weights->size() == 0 ||
      input == nullptr || !std::ranges::all_of(weights->values<float>(), isFinite)) {
    return std::nullopt;
  }
  const Shape& w = weights->shape();
  const bool convolves = node.is("Conv");
  if ((convolves ? w.size() > 4 : w.size() != 2) || node.intAttribute("transA", 0) != 0 ||
      node.floatAttribute("alpha", 1) != 1 || node.floatAttribute("beta", 1) != 1) {
    return std::nullopt;
  }
  const bool outputsLast = !convolves && node.intAttribute("transB", 0) == 0;
  const int64_t outputs = w[outputsLast ? 1 : 0];
  if (const Value* bias = node.optionalInput(2)) {
    const std::optional<Tensor> terms = bias->view();
    if (!terms || terms->size() != outputs || terms->shape().empty() ||
        terms->shape().back() != outputs) {
      return std::nullopt;
    }
  }
  return WeightedLayer{node.output().name(),
                       node.describe(),
                       {node.input(0).name(), convolves ? 1 : -1},
                       graph::flopsOf(node, shapes).value_or(1),
                       outputs,
                       node.intAttribute("group", 1),
                       w[outputsLast ? 0 : 1],
                       elementCount(std::span(w).subspan(2)),
                       outputsLast};
}

class CarrierFinder {
 public:
  CarrierFinder(Network& network, const passes::MeasuredShapes& measurement)
      : network_(network), shapes_(measurement.shapes) {
    const graph::Model& model = network.model;
    const graph::ValueSet varying = graph::dependingOnInputs(model);
    const graph::ValueSet features =
        graph::downstreamOf(model, [](const Node& node) { return node.has(Trait::kLayer); });
    std::vector<const Node*> slices;
    std::vector<std::string> starts;
    for (const Node* node : model.graph().nodes()) {
      const auto isMap = [&](const Value* value) {
        return value != nullptr && shapes_.find(*value) != nullptr &&
               shapes_.of(*value).size() == 4 && elementCount(shapes_.of(*value)) > 0;
      };
      if (!graph::usesAny(*node, features) || !std::ranges::all_of(node->outputs(), isMap) ||
          !isMap(node->optionalInput(0))) {
        continue;
      }
      visit(*node);
      if (cutsChannels(*node) && !varying.contains(&node->input(1))) {
        slices.push_back(node);
        if (!node->input(1).isConstant()) starts.push_back(node->input(1).name());
      }
    }
    // Exporters compute where a `chunk` begins from the number of channels.
    const runtime::Tensors computed =
        passes::computeValues(model, starts, measurement.inputs, measurement.options);
    for (const Node* node : slices) {
      const Tensor start = node->input(1).isConstant() ? node->input(1).constant().value()
                                                       : computed.at(node->input(1).name());
      const int64_t first = start.cast(ElementType::kInt64).values<int64_t>()[0];
      const int64_t all = channelsOf(node->input(0));
      add(node->output(), node->input(0),
          std::clamp<int64_t>(first < 0 ? first + all : first, 0, all));
    }
  }

 private:
  int64_t channelsOf(const Value& value) const { return shapes_.of(value)[1]; }

  static bool cutsChannels(const Node& node) {
    const std::optional<Shape> axes = node.is("Slice") ? node.ints("", 3) : std::nullopt;
    return (axes == Shape{1} || axes == Shape{-3}) &&
           (node.optionalInput(4) == nullptr || node.ints("", 4) == Shape{1});
  }

  void add(const Value& output, const Value& input, int64_t first) {
    network_.carried[output.name()].push_back(
        {input.name(), first, std::min(channelsOf(input), channelsOf(output))});
  }

  void visit(const Node& node) {
    const bool byChannel = (node.intAttribute("axis", 0) + 4) % 4 == 1;
    const auto* mode = node.attribute("mode");
    if (node.is("Concat") && byChannel) {
      const auto isFit = [&](const Value* x) {
        return shapes_.find(*x) != nullptr && channelsOf(*x) > 0 && !x->isConstant();
      };
      if (!std::ranges::all_of(node.inputs(), isFit)) return;
      for (const Value* input : node.inputs()) add(node.output(), *input, 0);
    } else if (node.is("Split") && byChannel) {
      for (int64_t first = 0; const Value* output : node.outputs()) {
        add(*output, node.input(0), std::exchange(first, first + channelsOf(*output)));
      }
    } else if ((node.is("MaxPool") && node.outputs().size() == 1) || node.is("Identity") ||
               (node.is("Resize") && (mode == nullptr || mode->s() == "nearest") &&
                channelsOf(node.output()) == channelsOf(node.input(0)))) {
      add(node.output(), node.input(0), 0);
    }
  }

  Network& network_;
  const graph::ShapeTable& shapes_;
};

}  // namespace

Network::Network(const graph::Model& graph, const passes::MeasuredShapes& measurement, bool carries)
    : model(graph), shapes(measurement.shapes) {
  const graph::ValueSet varying = graph::dependingOnInputs(model);
  for (const Node* node : model.graph().nodes()) {
    const std::optional<WeightedLayer> layer = readLayer(*node, shapes);
    if (layer && varying.contains(&node->input(0))) layers.push_back(*layer);
  }
  if (carries) const CarrierFinder finder(*this, measurement);
}

bool Network::isResidual(const Node& node) const {
  if (!node.is("Add")) return false;
  const Shape* first = shapes.find(node.input(0));
  const Shape* second = shapes.find(node.input(1));
  return first != nullptr && second != nullptr && *first == *second && first->size() == 4;
}

std::set<Activation> Network::quantised(std::span<const size_t> chosen) const {
  std::vector<Activation> pending;
  std::set<std::string> convolved;
  for (const size_t place : chosen) {
    pending.push_back(layers[place].input);
    if (layers[place].input.axis == 1) convolved.insert(layers[place].output);
  }
  // Of two convolutions that are added, one is the other's residual.
  for (const Node* node : model.graph().nodes()) {
    const auto isConvolved = [&](const Value* x) { return convolved.contains(x->name()); };
    if (isResidual(*node) && std::ranges::all_of(node->inputs(), isConvolved)) {
      pending.push_back({node->input(1).name()});
    }
  }
  std::set<Activation> all;
  while (!pending.empty()) {
    const Activation tensor = std::move(pending.back());
    pending.pop_back();
    const auto parts = tensor.axis == 1 ? carried.find(tensor.name) : carried.end();
    if (!all.insert(tensor).second || parts == carried.end()) continue;
    for (const ChannelRange& part : parts->second) pending.push_back({part.name});
    for (const Value* sibling : model.graph().find(tensor.name)->producer()->outputs()) {
      pending.push_back({sibling->name()});
    }
  }
  return all;
}

std::vector<std::string> Network::lastOutputs() const {
  std::set<std::string> names;
  for (const WeightedLayer& layer : layers) names.insert(layer.output);
  std::unordered_set<const Node*> beforeLayer;
  std::vector<std::string> last;
  const std::vector<Node*> nodes = model.graph().nodes();
  for (const Node* node : nodes | std::views::reverse) {
    const bool isLayer = node->has(Trait::kLayer) && names.contains(node->output().name());
    if (isLayer && !beforeLayer.contains(node)) last.push_back(node->output().name());
    if ((!isLayer && !beforeLayer.contains(node)) || node->has(Trait::kReadsShape)) continue;
    for (const Value* input : node->dependencies()) beforeLayer.insert(input->producer());
  }
  return last;
}

}  // namespace graft::precision
