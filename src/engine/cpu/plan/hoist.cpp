#include "engine/cpu/plan/hoist.h"

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {
namespace {

class Hoister {
 public:
  explicit Hoister(Subgraph& graph)
      : graph_(graph), producers_(graph.producers()), users_(graph.users()) {}

  void run() {
    std::map<const Node*, std::vector<Node>> replaced;
    for (Node& concat : graph_.nodes) {
      if (concat.type != "Concat" || concat.integer("axis", 0) != 1 || concat.inputs.size() < 2) {
        continue;
      }
      const bool first = channelsIfEnlarged(concat.inputs.front()) > 0;
      const int enlarged = first ? concat.inputs.front() : concat.inputs.back();
      const int64_t channels = channelsIfEnlarged(enlarged);
      const std::vector<Node*>& layers = users_[concat.outputs[0]];
      if (channels == 0 || !std::ranges::all_of(layers, [&](const Node* layer) {
            return mixesChannels(layer, channels);
          })) {
        continue;
      }
      const Node& resize = *producers_[enlarged];
      for (Node* layer : layers) {
        std::ranges::move(split(*layer, resize, channels, first),
                          std::back_inserter(replaced[&resize]));
      }
      concat.inputs.erase(first ? concat.inputs.begin() : concat.inputs.end() - 1);
    }
    std::vector<Node> nodes;
    for (Node& node : graph_.nodes) {
      const auto found = replaced.find(&node);
      std::ranges::move(found == replaced.end() ? std::span(&node, 1) : std::span(found->second),
                        std::back_inserter(nodes));
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  // Of a layer's output that one Resize enlarges for one user; otherwise 0.
  int64_t channelsIfEnlarged(int value) const {
    const Node* resize = value == kAbsent ? nullptr : producers_[value];
    if (resize == nullptr || users_[value].size() != 1 || resize->input(0) == kAbsent ||
        resize->input(3) != kAbsent || (resize->type != "Resize" && resize->type != "Upsample") ||
        resize->find("axes") != nullptr || !resize->epilogue.isIdentity()) {
      return 0;
    }
    const Constant* scales = constantOf(*resize, resize->opset < 11 ? 1 : 2, graph_.constants);
    if (scales == nullptr || !scales->isFloat() || scales->count() != 4) return 0;
    const std::span<const float> s = scales->floats();
    const Node* layer = producers_[resize->inputs[0]];
    // A residual could broadcast a single channel.
    const bool fits = s[0] == 1 && s[1] == 1 && s[2] * s[3] >= 2 && layer != nullptr &&
                      layer->type == "Conv" && layer->filter->form().outputs() > 1;
    return fits ? layer->filter->form().outputs() : 0;
  }

  static bool mixesChannels(const Node* layer, int64_t channels) {
    if (layer == nullptr || layer->type != "Conv" || layer->residual != kAbsent) return false;
    const Form& form = layer->filter->form();
    return form.rank == 4 && form.groups() == 1 && form.taps().count() == 1 &&
           form.inputs() > channels && layer->isAll("strides", 1) && layer->isAll("pads", 0);
  }

  // The layer keeps its other inputs, and gets a residual from the two new nodes.
  std::array<Node, 2> split(Node& layer, const Node& resize, int64_t channels, bool first) {
    const int64_t others = layer.filter->form().inputs() - channels;
    Node early = layer;
    early.filter = layer.filter->part(first ? 0 : others, channels, /*withBias=*/false);
    early.epilogue = {};
    early.inputs = {resize.inputs[0]};
    early.outputs = {newValue()};
    Node enlarge = resize;
    enlarge.inputs[0] = early.outputs[0];
    enlarge.outputs = {newValue()};
    layer.filter = layer.filter->part(first ? channels : 0, others, /*withBias=*/true);
    layer.residual = enlarge.outputs[0];
    layer.epilogue.residual = Epilogue::Residual::kBefore;
    return {std::move(early), std::move(enlarge)};
  }

  int newValue() {
    graph_.constants.emplace_back();
    return static_cast<int>(graph_.constants.size() - 1);
  }

  Subgraph& graph_;
  std::vector<Node*> producers_;
  Subgraph::Users users_;
};

}  // namespace

void hoistAboveResize(Subgraph& graph) { Hoister(graph).run(); }

}  // namespace graft::engine::cpu
