#include "compile/cpu/pooled_token.h"

#include <algorithm>
#include <ranges>

#include "graph/builder.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

// The first or the last entry along an axis. Those exist in an input that broadcasts there, too.
struct PooledToken {
  /// Counted from the end, and never the last.
  int64_t axis;
  bool first;
};

std::optional<PooledToken> tokenPickedBy(const Node& node, const ValueInfo& info) {
  if (!node.isAnyOf({"Gather", "Slice"})) return std::nullopt;
  const std::optional<Shape> index = node.ints("starts", 1);
  std::optional<Shape> axes = Shape{node.intAttribute("axis", 0)};
  if (!index || index->size() != 1 || ((*index)[0] != 0 && (*index)[0] != -1)) return std::nullopt;
  const bool first = (*index)[0] == 0;
  if (node.is("Slice")) {
    axes = node.ints("axes", 3);
    const std::optional<Shape> ends = node.ints("ends", 2);
    const bool unitStep = node.optionalInput(4) == nullptr || node.ints("steps", 4) == Shape{1};
    if (!axes || axes->size() != 1 || !ends || ends->size() != 1 || !unitStep ||
        (first ? (*ends)[0] != 1 : (*ends)[0] < INT32_MAX)) {
      return std::nullopt;
    }
  }
  const int64_t axis = (*axes)[0] - ((*axes)[0] < 0 ? 0 : info.rank(node.input(0)));
  return axis < -1 ? std::optional(PooledToken{axis, first}) : std::nullopt;
}

class TokenPruner {
 public:
  TokenPruner(const ValueInfo& info, PooledToken token) : info_(info), token_(token) {}

  // `before` has the nodes up to the one that picks the token, in order.
  bool prune(graph::Builder& build, std::span<Node* const> before, const Node& picker) {
    std::vector<Node*> region;
    sliced_.insert({&picker, 0});
    NodeSet producers = {picker.input(0).producer()};
    for (Node* node : before | std::views::reverse) {
      if (producers.erase(node) == 0) continue;
      if (const size_t inputs = tokenInputs(*node); inputs > 0 && needsOneToken(*node)) {
        region.push_back(node);
        for (size_t i = 0; i < inputs; ++i) {
          if (!hasTokens(node->input(i))) continue;
          sliced_.insert({node, i});
          producers.insert(node->input(i).producer());
        }
      }
      if (producers.empty()) break;
    }
    if (std::ranges::none_of(region, [](const Node* node) { return node->is("MatMul"); })) {
      return false;
    }
    const NodeSet inside(region.begin(), region.end());
    std::unordered_map<const Value*, Value*> slices;
    for (Node* node : region) {
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        Value* input = node->inputs()[i];
        if (!sliced_.contains({node, i}) || inside.contains(input->producer())) continue;
        Value*& slice = slices[input];
        if (slice == nullptr) {
          slice = build.slice(input, token_.axis + info_.rank(*input), token_.first ? 0 : -1,
                              token_.first ? 1 : INT64_MAX);
        }
        build.rewriter().setInput(*node, i, slice);
      }
    }
    // Their shapes change, so the verifier must not pair them with the original's by name.
    for (const Node* node : region) build.rewriter().rename(node->output(), node->op());
    return true;
  }

 private:
  bool hasTokens(const Value& value) const {
    const std::optional<Shape> shape = info_.shape(value);
    return info_.rank(value) >= -token_.axis && (!shape || shape->end()[token_.axis] != 1);
  }

  bool needsOneToken(const Node& node) const {
    return node.outputs().size() == 1 && !node.output().isOutput() && hasTokens(node.output()) &&
           std::ranges::all_of(node.output().uses(), [&](const graph::Use& use) {
             return sliced_.contains({use.node, use.index});
           });
  }

  // How many of its first inputs it takes token by token; 0 if it mixes tokens, or may.
  size_t tokenInputs(const Node& node) const {
    const auto isRanked = [&](const Value* x) { return x != nullptr && info_.rank(*x) >= 0; };
    if (!node.isStandard() || !std::ranges::all_of(node.inputs(), isRanked)) return 0;
    const auto isLater = [&](int64_t axis) {
      return axis - (axis < 0 ? 0 : info_.rank(node.input(0))) > token_.axis;
    };
    if (node.is("MatMul")) return info_.rank(node.input(1)) == 2 ? 1 : 0;
    if (node.isAnyOf({"LayerNormalization", "RMSNormalization"})) {
      return isLater(node.intAttribute("axis", -1)) ? node.inputs().size() : 0;
    }
    if (node.has(Trait::kReduces)) {
      const Shape axes = node.ints("axes", 1).value_or(Shape());
      const bool keeps = node.intAttribute("keepdims", 1) != 0;
      return keeps && !axes.empty() && std::ranges::all_of(axes, isLater) ? 1 : 0;
    }
    if (node.has(Trait::kRandom | Trait::kQuantised)) return 0;
    if (node.has(Trait::kBroadcasts)) return node.inputs().size();
    return node.has(Trait::kUnary) && node.inputs().size() == 1 ? 1 : 0;
  }

  const ValueInfo& info_;
  PooledToken token_;
  // The inputs of which only that token is needed.
  std::set<std::pair<const Node*, size_t>> sliced_;
};

}  // namespace

bool computeOnlyPooledTokens(graph::Model& model, const ValueInfo& info) {
  const std::vector<Node*> nodes = model.graph().nodes();
  std::optional<graph::Rewriter> rewriter;
  bool changed = false;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::optional<PooledToken> token = tokenPickedBy(*nodes[i], info);
    if (!token || nodes[i]->input(0).producer() == nullptr) continue;
    if (!rewriter) rewriter.emplace(model, "graft/pooled/");
    graph::Builder build(*rewriter);
    changed |= TokenPruner(info, *token).prune(build, std::span(nodes).first(i), *nodes[i]);
  }
  if (changed) {
    rewriter->clearValueInfo();
    rewriter->finish();
  }
  return changed;
}

}  // namespace graft::compiler
