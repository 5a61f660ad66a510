#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

class Hoister {
 public:
  explicit Hoister(Rewriter& graph) : graph_(graph) {}

  void visit(const Node& concat) {
    if (concat.type != "Concat" || concat.integer("axis", 0) != 1 || concat.inputs.size() < 2) {
      return;
    }
    const bool first = channelsIfEnlarged(concat.inputs.front()) > 0;
    const int enlarged = first ? concat.inputs.front() : concat.inputs.back();
    const int64_t channels = channelsIfEnlarged(enlarged);
    const std::span<const Node* const> users = graph_.users(concat.outputs[0]);
    const std::vector<const Node*> layers(users.begin(), users.end());
    const auto fits = [&](const Node* layer) { return mixesChannels(layer, channels); };
    if (channels == 0 || !std::ranges::all_of(layers, fits)) return;
    const Node& resize = *graph_.producer(enlarged);
    std::vector<Node> hoisted;
    for (const Node* layer : layers) {
      std::ranges::move(split(*layer, resize, channels, first), std::back_inserter(hoisted));
    }
    Node rest = concat;
    rest.inputs.erase(first ? rest.inputs.begin() : rest.inputs.end() - 1);
    graph_.replace(concat, std::move(rest));
    graph_.expand(resize, std::move(hoisted));
  }

 private:
  // Of a layer's output that one Resize enlarges for one user; otherwise 0.
  int64_t channelsIfEnlarged(int value) const {
    const Node* resize = graph_.producer(value);
    if (resize == nullptr || !resize->isFusable() || !graph_.hasOneUse(value) ||
        resize->input(0) == kAbsent || resize->input(3) != kAbsent ||
        (resize->type != "Resize" && resize->type != "Upsample") ||
        resize->find("axes") != nullptr || !resize->epilogue.isIdentity()) {
      return 0;
    }
    const Constant* scales = constantOf(*resize, resize->opset < 11 ? 1 : 2, graph_.constants());
    if (scales == nullptr || !scales->isFloat() || scales->count() != 4) return 0;
    const std::span<const float> s = scales->floats();
    const Node* layer = graph_.producer(resize->inputs[0]);
    // A residual could broadcast a single channel.
    const bool fits = s[0] == 1 && s[1] == 1 && s[2] * s[3] >= 2 && layer != nullptr &&
                      layer->type == "Conv" && layer->isFusable() &&
                      layer->filter->shape().outputs() > 1;
    return fits ? layer->filter->shape().outputs() : 0;
  }

  static bool mixesChannels(const Node* layer, int64_t channels) {
    if (layer == nullptr || layer->type != "Conv" || layer->residual != kAbsent ||
        layer->ends.takesBytes()) {
      return false;
    }
    const FilterShape& shape = layer->filter->shape();
    return shape.rank == 4 && shape.groups() == 1 && shape.taps().count() == 1 &&
           shape.inputs() > channels && layer->isAll("strides", 1) && layer->isAll("pads", 0);
  }

  // The layer keeps its other inputs, and gets a residual from the two new nodes.
  std::array<Node, 2> split(const Node& old, const Node& resize, int64_t channels, bool first) {
    Node layer = old;
    const int64_t others = layer.filter->shape().inputs() - channels;
    Node early = layer;
    early.filter = layer.filter->part(first ? 0 : others, channels, /*withBias=*/false);
    early.epilogue = {};
    early.inputs = {resize.inputs[0]};
    early.outputs = {graph_.addValue()};
    Node enlarge = resize;
    enlarge.inputs[0] = early.outputs[0];
    enlarge.outputs = {graph_.addValue()};
    layer.filter = layer.filter->part(first ? channels : 0, others, /*withBias=*/true);
    layer.residual = enlarge.outputs[0];
    layer.epilogue.residual = Epilogue::Residual::kBefore;
    graph_.replace(old, std::move(layer));
    return {std::move(early), std::move(enlarge)};
  }

  Rewriter& graph_;
};

}  // namespace

void hoistAboveResize(Rewriter& graph) {
  Hoister hoister(graph);
  graph.forEachNode([&](const Node& node) { hoister.visit(node); });
}

}  // namespace graft::engine::cpu
