#include "detect/threshold.h"

#include <cmath>
#include <limits>
#include <unordered_set>

#include "detect/moves.h"
#include "detect/plugins/plugin.h"
#include "passes/engines.h"
#include "passes/opset.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;

enum class Scale : uint8_t { kProbability, kLogit, kOther };

// What a value has to do with the scores of the results.
struct Kinship {
  Scale scale;
  /// Otherwise it may be another column of the head, such as a width.
  bool certain;
};

// The values that the results are made of, and the copies of those.
class ScoreFamily {
 public:
  ScoreFamily(const graph::Model& model, const Head& head) {
    std::vector<const Value*> nmsBoxes;
    std::vector<const Value*> nmsScores;
    model.graph().forEachNode([&](const Node& node) {
      for (const Move& move : movesOf(node)) {
        sources_.emplace(move.to, move.from);
        copies_.emplace(move.from, move);
      }
      if (!node.has(graph::Trait::kNms) || node.is("ai.graft", "DetectionNMS")) {
        return;  // that takes a whole head
      }
      nmsBoxes.push_back(node.optionalInput(0));
      nmsScores.push_back(node.optionalInput(1));
    });
    for (const std::string& name : head.sources) {
      addWithSources(model.graph().find(name), Scale::kProbability);
    }
    for (const Value* scores : nmsScores) {
      if (!members_.contains(scores)) addWithSources(scores, Scale::kProbability);
    }
    const std::unordered_set<const Value*> scores = withSources(nmsScores);
    for (const Value* box : withSources(nmsBoxes)) {
      if (members_.contains(box) && !scores.contains(box)) members_[box].certain = false;
    }
    addCopies();
  }

  const Kinship* find(const Value* value) const {
    const auto found = members_.find(value);
    return found == members_.end() ? nullptr : &found->second;
  }

 private:
  using Pending = std::vector<std::pair<const Value*, Scale>>;

  std::unordered_set<const Value*> withSources(std::vector<const Value*> pending) const {
    std::unordered_set<const Value*> all;
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!all.insert(value).second) continue;
      const auto [first, last] = sources_.equal_range(value);
      for (auto source = first; source != last; ++source) pending.push_back(source->second);
    }
    return all;
  }

  void addWithSources(const Value* start, Scale startScale) {
    Pending pending = {{start, startScale}};
    while (!pending.empty()) {
      const auto [value, scale] = pending.back();
      pending.pop_back();
      const Kinship* known = find(value);
      if (value == nullptr || (known != nullptr && known->scale <= scale)) continue;
      members_[value] = {scale, true};
      const auto [first, last] = sources_.equal_range(value);
      for (auto source = first; source != last; ++source) {
        pending.emplace_back(source->second, scale);
      }
      if (value->producer() != nullptr) addComputedFrom(*value->producer(), scale, pending);
    }
  }

  // No score is above a factor of it, such as objectness, so that takes the same threshold.
  static void addComputedFrom(Node& node, Scale scale, Pending& pending) {
    const std::string op = plainOpOf(node);
    const std::vector<const Value*> operands = operandsOf(node);
    if (operands.empty()) return;
    const bool plain = scale == Scale::kProbability;
    if (op == "Sigmoid" && plain) pending.emplace_back(operands[0], Scale::kLogit);
    if (op == "Sqrt" || op == "Pow") pending.emplace_back(operands[0], Scale::kOther);
    if (op == "Mul") {
      const bool rescales = !plain || std::ranges::any_of(operands, &Value::isConstant);
      for (const Value* factor : operands) {
        pending.emplace_back(factor, rescales ? Scale::kOther : scale);
      }
    }
    if (node.has(graph::Trait::kNms)) {
      const std::optional<Plugin> plugin = readPlugin(node);
      pending.emplace_back(operands[0], scale);
      pending.emplace_back(node.optionalInput(1), plugin && plugin->logits ? Scale::kLogit : scale);
    }
  }

  void addCopies() {
    std::vector<std::pair<const Value*, Kinship>> pending(members_.begin(), members_.end());
    while (!pending.empty()) {
      const auto [value, kinship] = pending.back();
      pending.pop_back();
      const auto [first, last] = copies_.equal_range(value);
      for (auto copy = first; copy != last; ++copy) {
        const Move& move = copy->second;
        const Kinship next{kinship.scale, kinship.certain && move.kind != Move::Kind::kColumns};
        const Kinship* known = find(move.to);
        if (value->isConstant() || (known != nullptr && (known->certain || !next.certain))) {
          continue;
        }
        pending.emplace_back(move.to, members_[move.to] = next);
      }
    }
  }

  std::unordered_multimap<const Value*, const Value*> sources_;
  std::unordered_multimap<const Value*, Move> copies_;
  std::unordered_map<const Value*, Kinship> members_;
};

// A threshold that has to go down: an attribute of a node, or else an input.
struct Threshold {
  Node* node;
  std::string attribute;
  size_t input = 0;
  Kinship kinship;
  /// Unset if the graph computes it, or the caller feeds it.
  std::optional<float> value;
};

// Exporters wrap a constant in casts and reshapes, and quantisers in a DequantizeLinear.
const Value& unwrapped(const Value& value, bool quantised) {
  const Node* node = value.producer();
  const bool wraps = node != nullptr && (node->has(graph::Trait::kView) ||
                                         node->isAnyOf({"Cast", "CastLike", "Expand"}) ||
                                         (quantised && node->has(graph::Trait::kQdq)));
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the graph owns every value
  return wraps ? unwrapped(node->input(0), quantised) : value;
}

bool isComparison(const Node& node) {
  return node.isAnyOf({"Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
}

class ThresholdSearch {
 public:
  explicit ThresholdSearch(float confidence) : confidence_(confidence) {}

  std::vector<Threshold> find(const graph::Model& model, const Head& head) const {
    const ScoreFamily family(model, head);
    std::vector<Threshold> found;
    model.graph().forEachNode([&](Node& node) {
      if (node.has(graph::Trait::kNms)) {
        for (const char* name : {"score_threshold", "scoreThreshold", "min_score"}) {
          addAttribute(node, name, {Scale::kProbability, true}, found);
        }
        if (isStandardNms(node) && node.optionalInput(4) != nullptr) {
          addInput(node, 4, *family.find(&node.input(1)), found);
        }
      } else if (isComparison(node)) {
        for (const size_t side : {0, 1}) {
          const Kinship* kinship = family.find(&node.input(1 - side));
          if (kinship != nullptr && isGiven(node.input(side), family)) {
            addInput(node, side, *kinship, found);
          }
        }
      } else if (const Kinship* kinship = family.find(node.optionalInput(0));
                 kinship != nullptr && node.is("ThresholdedRelu")) {
        addAttribute(node, "alpha", *kinship, found);
      }
    });
    return found;
  }

  /// `node` is that of the threshold, or its like in another copy of the model.
  void lower(const Threshold& threshold, Node& node, graph::Builder& build) const {
    const float target = targetFor(threshold.kinship.scale);
    if (!threshold.attribute.empty()) {
      // Some plugins compare with >=, and a score of 0 stands for no candidate.
      graph::Rewriter::setAttribute(
          node, graph::floatAttribute(threshold.attribute,
                                      target == 0 ? std::numeric_limits<float>::min() : target));
      return;
    }
    build.rewriter().enter(node.graph());
    Value& old = node.input(threshold.input);
    Value* lowered = nullptr;
    if (const std::optional<Tensor> stored = old.constant()) {
      const Tensor numbers = stored->cast(ElementType::kFloat);
      for (float& number : numbers.values<float>()) {
        if (isTooHigh(number, node, threshold.kinship.scale)) number = target;
      }
      lowered = build.constant(numbers.cast(stored->type()));
    } else {
      const Tensor bound = Tensor::of<float>({}, {target});
      lowered = build.op("Min", {&old, build.constant(bound.cast(typeOf(old, build)))});
    }
    build.rewriter().setInput(node, threshold.input, lowered);
  }

 private:
  static ElementType typeOf(const Value& value, const graph::Builder& build) {
    const ElementType type = graph::inferShapes(build.rewriter().model()).at(value).type;
    return type == ElementType::kUnknown ? ElementType::kFloat : type;
  }

  // A constant, or a number that the caller feeds.
  static bool isGiven(const Value& value, const ScoreFamily& family) {
    const Value& origin = unwrapped(value, /*quantised=*/true);
    if (origin.isConstant()) return true;
    const auto inputs = origin.graph().inputs();
    const auto feed = std::ranges::find(inputs, &origin, &graph::Declaration::value);
    return feed != inputs.end() && isFloating(feed->type()) && family.find(&origin) == nullptr;
  }

  float targetFor(Scale scale) const {
    return scale == Scale::kLogit ? std::log(confidence_ / (1 - confidence_)) : confidence_;
  }

  // A comparison with 1 or more is with a size or a count, or shuts out a class.
  bool isTooHigh(float number, const Node& node, Scale scale) const {
    if (scale == Scale::kOther) return number > 0 && number < 1;
    return number > targetFor(scale) &&
           (scale == Scale::kLogit ? std::isfinite(number)
                                   : number < 1 || node.has(graph::Trait::kNms));
  }

  void addAttribute(Node& node, const std::string& name, Kinship kinship,
                    std::vector<Threshold>& found) const {
    float number = node.floatAttribute(name, -INFINITY);
    if (node.attribute(name) == nullptr && name == "score_threshold") {
      const std::optional<Plugin> plugin = readPlugin(node);
      if (plugin && plugin->type != Plugin::Type::kBatched) number = plugin->rules.confidence;
      if (node.is("ai.graft", "DetectionNMS")) number = NmsRules{}.confidence;
    }
    if (isTooHigh(number, node, kinship.scale)) found.push_back({&node, name, 0, kinship, number});
  }

  void addInput(Node& node, size_t input, Kinship kinship, std::vector<Threshold>& found) const {
    const std::optional<Tensor> stored = unwrapped(node.input(input), /*quantised=*/false).view();
    if (!stored) return found.push_back({&node, "", input, kinship, std::nullopt});
    if (!isFloating(stored->type())) return;
    const Tensor numbers = stored->cast(ElementType::kFloat);
    for (const float number : numbers.values<float>()) {
      if (!isTooHigh(number, node, kinship.scale)) continue;
      // The sign of a logit is also what an activation asks for.
      kinship.certain &=
          kinship.scale != Scale::kLogit || number != 0 || node.has(graph::Trait::kNms);
      return found.push_back({&node, "", input, kinship, number});
    }
  }

  float confidence_;
};

Error cannotLower(const Threshold& threshold, float confidence, std::string_view because) {
  return badInput("--conf {} cannot apply: {} has a threshold{}, {}", confidence,
                  threshold.node->describe(),
                  threshold.value ? fmt::format(" of {:.3g}", *threshold.value) : "", because);
}

// YOLOv5 holds objectness against the threshold first, in a column of its own.
void requireCertain(std::span<const Threshold> all, float confidence) {
  for (const Threshold& threshold : all) {
    const auto vouches = [&](const Threshold& other) {
      return other.kinship.certain && other.kinship.scale != Scale::kOther &&
             other.kinship.scale == threshold.kinship.scale &&
             (&other == &threshold || (other.value && other.value == threshold.value));
    };
    if (std::ranges::any_of(all, vouches)) continue;
    throw cannotLower(threshold, confidence,
                      "and the graph does not show that it is for the scores")
        .hint("export the model again with the lower threshold, or without NMS");
  }
}

}  // namespace

bool mayHaveThresholdNodes(const graph::Model& model) {
  return std::ranges::any_of(model.graph().nodes(), [](const Node* node) {
    return isComparison(*node) || node->is("ThresholdedRelu");
  });
}

std::vector<const Node*> findThresholdNodes(const graph::Model& model, const Head& head) {
  std::vector<const Node*> nodes;
  for (const Threshold& threshold : ThresholdSearch(0).find(model, head)) {
    if (!threshold.node->has(graph::Trait::kNms)) nodes.push_back(threshold.node);
  }
  return nodes;
}

void lowerThresholds(graph::Model& model, const Head& head, float confidence) {
  passes::inlineFunctions(model);
  std::optional<graph::Model> plain;
  if (!passes::findEngines(model).empty()) passes::expandEngines(plain.emplace(model.toProto()));
  const ThresholdSearch search(confidence);
  const std::vector<Threshold> thresholds = search.find(plain ? *plain : model, head);
  if (thresholds.empty()) return;
  requireCertain(thresholds, confidence);

  graph::Rewriter rewriter(model, "graft/threshold/");
  graph::Builder build(rewriter);
  for (const Threshold& threshold : thresholds) {
    Node* node = plain ? nullptr : threshold.node;
    model.graph().forEachNode([&](Node& other) {
      if (node == nullptr && other.op() == threshold.node->op() &&
          other.output().name() == threshold.node->output().name()) {
        node = &other;
      }
    });
    if (node == nullptr) {
      throw cannotLower(threshold, confidence, "and is compiled into an engine")
          .hint("`graft convert --lower` undoes the compilation, and the result takes any --conf");
    }
    search.lower(threshold, *node, build);
  }
  rewriter.enter(model.graph());
  rewriter.finish();
}

}  // namespace graft::detect
