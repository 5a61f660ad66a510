#include "detect/quantised_head.h"

#include <ranges>
#include <unordered_set>

#include "detect/head.h"
#include "detect/moves.h"
#include "passes/ort_ops/qlinear.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;
using Operand = passes::QLinearOp::Operand;

// The result of a node that quantises, with its scale.
std::optional<Operand> quantisedBy(const Node& node) {
  if (node.op() == "QuantizeLinear") {
    return Operand{&node.output(), &node.input(1), node.optionalInput(2)};
  }
  const std::optional<passes::QLinearOp> read = passes::readQLinear(node);
  return read ? std::optional(read->result) : std::nullopt;
}

// 0 unless the node quantises in steps that are too large for scores.
float coarseStepOf(const Node& node) {
  constexpr float kCoarsestStep = 0.02F;
  const std::optional<Operand> result = quantisedBy(node);
  const std::optional<Tensor> scale = result ? result->scale->view() : std::nullopt;
  if (!scale || scale->size() != 1) return 0;
  const float step = scale->cast(ElementType::kFloat).values<float>()[0];
  return step > kCoarsestStep ? step : 0;
}

std::vector<Node*> allNodesOf(const graph::Model& model) {
  std::vector<Node*> nodes;
  model.graph().forEachNode([&](Node& node) { nodes.push_back(&node); });
  return nodes;
}

// Follows scores from their sigmoid or softmax to the outputs and to NMS.
class ScoreSpread {
 public:
  explicit ScoreSpread(std::span<Node* const> nodes) {
    for (const Node* node : nodes | std::views::reverse) followBack(*node);
    for (const Node* node : nodes) followForward(*node);
  }

  /// Whether a value certainly holds scores, and hands them on to a result.
  bool carries(const Value& value) const {
    return shareOf(&value) >= Share::kSome && wanted_.contains(&value);
  }

 private:
  // How much of a value is scores. A part of a head may be its boxes.
  enum class Share : uint8_t { kNone, kPerhaps, kSome, kAll };

  Share shareOf(const Value* value) const {
    const auto found = shares_.find(value);
    return found == shares_.end() ? Share::kNone : found->second;
  }

  void followBack(const Node& node) {
    if (node.has(graph::Trait::kNms)) {
      wanted_.insert(node.inputs().begin(), node.inputs().end());
      nmsScores_.insert(node.optionalInput(1));
    }
    for (const Value* output : node.outputs()) {
      if (output != nullptr && output->isOutput() && !quantisedBy(node)) wanted_.insert(output);
    }
    for (const Move& move : movesOf(node)) {
      if (wanted_.contains(move.to)) wanted_.insert(move.from);
      if (move.kind == Move::Kind::kWhole && nmsScores_.contains(move.to)) {
        nmsScores_.insert(move.from);
      }
    }
    if (plainOpOf(node) == "Mul" && wanted_.contains(&node.output())) {
      for (const Value* factor : operandsOf(node)) wanted_.insert(factor);
    }
  }

  void followForward(const Node& node) {
    if (givesProbabilities(node)) note(&node.output(), Share::kAll);
    if (const auto factors = operandsOf(node); plainOpOf(node) == "Mul" && factors.size() == 2) {
      note(&node.output(), std::min(shareOf(factors[0]), shareOf(factors[1])));
    }
    const std::vector<Move> moves = movesOf(node);
    const bool alike = std::ranges::all_of(
        moves, [&](const Move& move) { return shareOf(move.from) == Share::kAll; });
    for (const Move& move : moves) {
      const Share maximum = alike || move.kind == Move::Kind::kWhole ? Share::kAll
                            : move.kind == Move::Kind::kJoined       ? Share::kSome
                                                                     : Share::kPerhaps;
      note(move.to, std::min(shareOf(move.from), maximum));
    }
  }

  void note(const Value* value, Share share) {
    if (share == Share::kNone) return;
    shares_[value] = nmsScores_.contains(value) ? Share::kAll : std::max(share, shareOf(value));
  }

  std::unordered_map<const Value*, Share> shares_;
  std::unordered_set<const Value*> wanted_;
  std::unordered_set<const Value*> nmsScores_;
};

std::vector<const Node*> ruiningNodes(std::span<Node* const> nodes) {
  std::vector<const Node*> found;
  std::ranges::copy_if(nodes, std::back_inserter(found),
                       [](const Node* node) { return coarseStepOf(*node) > 0; });
  if (found.empty()) return found;
  const ScoreSpread spread(nodes);
  std::erase_if(found, [&](const Node* node) { return !spread.carries(node->output()); });
  return found;
}

std::optional<Finding> findingFor(std::span<const Node* const> ruining) {
  if (ruining.empty()) return std::nullopt;
  return Finding{"ruined-scores", Finding::Severity::kError,
                 fmt::format("{} quantises in steps of {:.3g}, which ruins the scores",
                             ruining[0]->describe(), coarseStepOf(*ruining[0]))};
}

bool hasWeights(const Node& node) {
  return node.has(graph::Trait::kConvolution | graph::Trait::kMatrixProduct);
}

// Those nodes and what follows them, up to any further layer. Class numbers, and the boxes that NMS
// compares, are in there too, and suffer as much.
std::vector<Node*> tailFrom(std::span<const Node* const> ruining, std::span<Node* const> nodes) {
  std::unordered_set<const Node*> members(ruining.begin(), ruining.end());
  const auto fromTail = [&](const Value* value) { return members.contains(value->producer()); };
  std::vector<Node*> tail;
  for (Node* node : nodes) {
    if (members.contains(node) ||
        (!hasWeights(*node) && std::ranges::any_of(node->dependencies(), fromTail))) {
      members.insert(node);
      tail.push_back(node);
    }
  }
  return tail;
}

// Gives each quantised value a twin in float32, and puts that where the value is dequantised.
class Unquantiser {
 public:
  explicit Unquantiser(graph::Model& model) : model_(model), rewriter_(model, "graft/float/") {}

  void run(std::span<Node* const> tail) {
    for (Node* node : tail) {
      rewriter_.enter(node->graph());
      if (node->op() == "QuantizeLinear") {
        twins_[&node->output()] = {&node->input(0), quantisedBy(*node).value()};
      } else if (node->op() == "DequantizeLinear") {
        bypass(*node);
      } else if (const std::optional<passes::QLinearOp> read = passes::readQLinear(*node)) {
        std::vector<Value*> operands;
        for (const Operand& operand : read->operands) operands.push_back(asFloat(operand));
        twins_[&node->output()] = {passes::addFloatOp(build_, *node, operands), read->result};
      } else {
        repeatOnTwins(*node);
      }
    }
    rewriter_.enter(model_.graph());
    rewriter_.finish();
  }

 private:
  struct Twin {
    Value* value;
    Operand of;
  };

  Value* asFloat(const Operand& operand) {
    const auto twin = twins_.find(operand.value);
    return twin != twins_.end() ? twin->second.value : passes::dequantise(build_, operand);
  }

  void bypass(Node& node) {
    const auto twin = twins_.find(&node.input(0));
    const auto toLayer = [](const graph::Use& use) { return hasWeights(*use.node); };
    if (twin == twins_.end() || std::ranges::any_of(node.output().uses(), toLayer)) return;
    rewriter_.supersede(node.output(), *build_.op("Identity", {twin->second.value}));
  }

  // The QOperator form moves and ranks the integers themselves, which then share one scale.
  void repeatOnTwins(Node& node) {
    const std::vector<Move> moves = movesOf(node);
    const auto isData = [&](size_t index) {
      const Value* input = node.inputs()[index];
      return input != nullptr &&
             (std::ranges::count(moves, input, &Move::from) > 0 ||
              node.isAnyOf({"ArgMax", "ArgMin", "Clip"}) || (node.is("Pad") && index == 2));
    };
    std::optional<Operand> shared;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const auto twin = twins_.find(node.inputs()[i]);
      if (isData(i) && twin != twins_.end()) shared = twin->second.of;
    }
    if (!shared || !node.nested().empty() || node.isAnyOf({"Cast", "CastLike"})) return;
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (isData(i)) inputs[i] = asFloat({inputs[i], shared->scale, shared->zeroPoint});
    }
    const Node& copy =
        rewriter_.add({node.op(), inputs, node.attributes(), node.outputs().size(), node.domain()});
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      Value* output = node.outputs()[i];
      if (std::ranges::count(moves, output, &Move::to) > 0) {
        twins_[output] = {&copy.output(i), *shared};
      } else if (output != nullptr) {
        rewriter_.supersede(*output, copy.output(i));
      }
    }
  }

  graph::Model& model_;
  graph::Rewriter rewriter_;
  graph::Builder build_{rewriter_};
  std::unordered_map<const Value*, Twin> twins_;
};

}  // namespace

std::optional<Finding> findRuinedScores(const graph::Model& model) {
  return findingFor(ruiningNodes(allNodesOf(model)));
}

std::optional<Finding> mendRuinedScores(graph::Model& model) {
  const std::vector<Node*> nodes = allNodesOf(model);
  const std::vector<const Node*> ruining = ruiningNodes(nodes);
  std::optional<Finding> finding = findingFor(ruining);
  if (finding) Unquantiser(model).run(tailFrom(ruining, nodes));
  return finding;
}

}  // namespace graft::detect
