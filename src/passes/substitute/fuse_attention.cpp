// Deformable attention exports as a GridSample for each level, on maps that are cut and transposed
// from one tensor of values. The samples are joined, weighted and summed.
#include "passes/substitute/fuse.h"
#include "passes/substitute/trail.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Node;
using graph::ShapeTable;
using graph::Value;

struct Match {
  std::vector<Node*> samplers;
  Value* weights = nullptr;
  /// Its elements lie as [B,S,M,D].
  Value* source = nullptr;
  int64_t heads = 0;
  int64_t depth = 0;
};

Node* producedBy(const Value& value, std::string_view op) {
  Node* node = value.producer();
  return node != nullptr && node->is(op) ? node : nullptr;
}

// A sampler that the op can stand for. Its map must get its size from a Reshape that states it.
bool isPlain(Node& sampler, const ShapeTable& shapes) {
  const ModelInfo none;
  const NodeContext context{sampler, none};
  const Node* reshape = producedBy(sampler.input(0), "Reshape");
  const Shape* map = shapes.find(sampler.input(0));
  if (reshape == nullptr || map == nullptr || map->size() != 4) return false;
  const auto target = reshape->ints("shape", 1);
  return (!target || (target->size() == 4 && std::min((*target)[2], (*target)[3]) > 0)) &&
         shapes.at(sampler.input(0)).type == ElementType::kFloat &&
         context.text("mode", "linear").ends_with("linear") &&
         context.text("padding_mode", "zeros") == "zeros" &&
         context.integer("align_corners", 0) == 0;
}

// The samplers whose results `joined` [B·M,D,Q,N] holds side by side; none if it is anything else.
std::vector<Node*> samplersOf(Value& joined, const Shape& shape, const ShapeTable& shapes) {
  const Node* flatten = producedBy(joined, "Reshape");
  Value* stacked = flatten != nullptr ? &flatten->input(0) : &joined;
  Values parts = {stacked};
  if (const Node* concat = producedBy(*stacked, "Concat")) {
    const Shape* all = shapes.find(*stacked);
    const int64_t axis = concat->intAttribute("axis", 0);
    if (all == nullptr || (axis != 3 && axis != 3 - std::ssize(*all))) return {};
    parts.assign(concat->inputs().begin(), concat->inputs().end());
  }
  std::vector<Node*> samplers;
  for (const Value* part : parts) {
    const Shape* own = shapes.find(*part);
    const Node* lifted = producedBy(*part, "Unsqueeze");
    if (own == nullptr || own->size() < 4 || (lifted != nullptr && (*own)[3] != 1)) return {};
    Node* sampler = producedBy(lifted != nullptr ? lifted->input(0) : *part, "GridSample");
    if (sampler == nullptr || !isPlain(*sampler, shapes)) return {};
    const Shape* samples = shapes.find(sampler->output());
    if (samples == nullptr || !std::equal(shape.begin(), shape.begin() + 3, own->begin()) ||
        !std::equal(shape.begin(), shape.begin() + 3, samples->begin())) {
      return {};
    }
    samplers.push_back(sampler);
  }
  return samplers;
}

// Whether the maps are the levels of `source`, read as [B,S,M,D].
bool hasLayout(const Match& match, std::span<const Trail> trails, const ShapeTable& shapes) {
  const int64_t maps = shapes.of(match.samplers[0]->input(0))[0];
  const int64_t rows = elementCount(shapes.of(*match.source)) / (maps * match.depth);
  int64_t start = 0;
  for (const Trail& trail : trails) {
    const auto steps = static_cast<size_t>(std::ranges::find(trail.values(), match.source) -
                                           trail.values().begin());
    if (steps == trail.values().size()) return false;
    const int64_t size = elementCount(shapes.of(*trail.values()[0]));
    const int64_t pixels = size / (maps * match.depth);
    // The golden ratio spreads the probes over all axes.
    for (uint64_t probe = 0; probe < 1024; ++probe) {
      const auto element = static_cast<int64_t>((probe * 0x9E3779B97F4A7C15 >> 16) % size);
      const int64_t map = element / pixels / match.depth;
      const int64_t row = map / match.heads * rows + start + element % pixels;
      const int64_t channel = map % match.heads * match.depth + element / pixels % match.depth;
      if (trail.trace(element, steps) != row * match.heads * match.depth + channel) return false;
    }
    start += pixels;
  }
  return start == rows;
}

bool findSource(Match& match, const ShapeTable& shapes) {
  std::vector<Trail> trails;
  trails.reserve(match.samplers.size());
  for (const Node* sampler : match.samplers) {
    trails.emplace_back(sampler->input(0), shapes, trails.empty() ? nullptr : &trails.back());
  }
  const Shape& map = shapes.of(match.samplers[0]->input(0));
  if (elementCount(map) == 0 || map[2] * map[3] < 2) return false;
  match.depth = map[1];
  for (size_t steps = 1; steps < trails[0].values().size(); ++steps) {
    match.source = trails[0].values()[steps];
    match.heads = (trails[0].trace(1, steps) - trails[0].trace(0, steps)) / match.depth;
    if (match.heads > 0 && map[0] % match.heads == 0 && hasLayout(match, trails, shapes)) {
      return true;
    }
  }
  return false;
}

std::optional<Match> matchSum(const Node& sum, const ShapeTable& shapes) {
  if (!sum.is("ReduceSum") || sum.intAttribute("keepdims", 1) != 0) return std::nullopt;
  const auto axes = sum.ints("axes", 1);
  const Node* product = producedBy(sum.input(0), "Mul");
  if (product == nullptr || (axes != Shape{3} && axes != Shape{-1})) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const Shape* joined = shapes.find(product->input(side));
    const Shape* weights = shapes.find(product->input(1 - side));
    if (joined == nullptr || weights == nullptr || joined->size() != 4 ||
        *weights != Shape{(*joined)[0], 1, (*joined)[2], (*joined)[3]}) {
      continue;
    }
    Match match{samplersOf(product->input(side), *joined, shapes), &product->input(1 - side)};
    if (!match.samplers.empty() && findSource(match, shapes)) return match;
  }
  return std::nullopt;
}

Value* write(Builder& build, const Match& match) {
  Values sides;
  Values grids;
  for (const Node* sampler : match.samplers) {
    const Node& reshape = *sampler->input(0).producer();
    const auto target = reshape.ints("shape", 1);
    sides.push_back(target ? build.ints({(*target)[2], (*target)[3]})
                           : build.slice(&reshape.input(1), 0, 2, 4));
    grids.push_back(&sampler->input(1));
  }
  Value* batch = build.div(build.dim(match.weights, 0), build.ints({match.heads}));
  Value* shape = build.concat({batch, build.ints({-1, match.heads, match.depth})}, 0);
  Values inputs = {build.op("Reshape", {match.source, shape}),
                   build.reshape(build.concat(sides, 0), {-1, 2}), match.weights};
  inputs.insert(inputs.end(), grids.begin(), grids.end());
  return addOurs(build, "DeformableAttention", inputs);
}

}  // namespace

std::vector<std::string> fuseAttention(graph::Model& model, const ShapeTable& shapes) {
  std::vector<std::pair<Node*, Match>> matches;
  model.graph().forEachNode([&](Node& node) {
    if (auto match = matchSum(node, shapes)) matches.emplace_back(&node, *std::move(match));
  });
  graph::Rewriter rewriter(model, "graft/fuse/");
  Builder build(rewriter);
  std::vector<std::string> fused;
  for (const auto& [sum, match] : matches) {
    rewriter.enter(sum->graph());
    fused.push_back("the deformable attention that ends in " + sum->describe());
    rewriter.supersede(sum->output(), *write(build, match));
  }
  rewriter.enter(model.graph());
  rewriter.finish();
  return fused;
}

}  // namespace graft::passes
