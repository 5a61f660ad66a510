// Decides which nodes stay in float32.
#include <onnx/defs/schema.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "passes/half/half.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;
using Nodes = std::unordered_set<const Node*>;

// Other inputs may give larger values than the samples do.
constexpr float kLargest = 65504.0F / 4;
// Below 2^-14 float16 loses digits, and a tensor has entries well under its largest.
constexpr float kSmallest = 0x1p-14F;

// The inputs whose numbers become sizes, places or choices.
std::vector<const Value*> exactInputs(const Node& node, const graph::ShapeTable& types) {
  const auto from = [&](size_t first, size_t end) {
    const auto inputs = node.inputs();
    return std::vector<const Value*>(
        inputs.begin() + static_cast<int64_t>(std::min(first, inputs.size())),
        inputs.begin() + static_cast<int64_t>(std::min(end, inputs.size())));
  };
  const bool toInteger = node.is("Cast") && !isFloating(types.at(node.output()).type);
  if (toInteger || node.has(Trait::kNms) ||
      node.isAnyOf({"Ceil", "Equal", "Floor", "Mod", "OneHot", "Range", "Round"})) {
    return from(0, SIZE_MAX);
  }
  if (node.has(Trait::kResizes)) return from(1, SIZE_MAX);
  const std::vector<size_t>& places = node.traits().coordinates;
  if (places.empty()) return {};
  // Several places stand for a list of inputs that goes on to the last.
  return from(places[0], places.size() > 1 ? SIZE_MAX : places[0] + 1);
}

bool makesIndexAFloat(const Node& node, const graph::ShapeTable& types) {
  if (node.is("Range")) return true;
  const ElementType from = node.is("Cast") ? types.at(node.input(0)).type : ElementType::kUnknown;
  return from == ElementType::kInt64 || from == ElementType::kInt32;
}

// Their schemas allow float16, but ORT fails on it or updates an input in place. In 1.24 and
// before, QuantizeLinear cuts a float16's fraction off, where it should round.
bool failsInHalf(const Node& node) {
  const auto* reduction = node.has(Trait::kScatters) ? node.attribute("reduction") : nullptr;
  return (reduction != nullptr && reduction->s() != "none") ||
         node.isAnyOf({"MeanVarianceNormalization", "QuantizeLinear"}) ||
         (node.is("BatchNormalization") && node.outputs().size() > 1);
}

class Planner {
 public:
  Planner(const graph::Model& model, const graph::ShapeTable& types, const Ranges& ranges,
          bool careful)
      : careful_(careful),
        nodes_(model.graph().nodes()),
        types_(types),
        ranges_(ranges),
        opset_(model.opset()) {
    for (const Node* node : nodes_) {
      if (isLearnedLayer(*node, types)) layers_.insert(node);
    }
    findFeatures(model);
    findIndices();
  }

  Precision of(const Node& node) const {
    const auto isFloat = [&](const Value* v) {
      return v != nullptr && types_.at(*v).type == ElementType::kFloat;
    };
    if (node.is("Cast") || node.has(Trait::kReadsShape) ||
        std::ranges::none_of(node.dependencies(), isFloat)) {
      return Precision::kUnconcerned;
    }
    if (!layers_.empty() && !beforeLayer_.contains(&node)) return Precision::kDecoding;
    if (indices_.contains(&node)) return Precision::kIndices;
    const std::optional<HalfPorts> ports = halfPorts(node, types_, opset_);
    if (!ports) return Precision::kUnsupported;
    if (node.has(Trait::kOverflows)) return Precision::kAccumulates;
    const bool fits =
        std::ranges::all_of(ports->inputs,
                            [&](size_t i) { return inRange(node.input(i), mayVanish(node, i)); }) &&
        std::ranges::all_of(ports->outputs,
                            [&](size_t i) { return inRange(node.output(i), !careful_); });
    return fits ? Precision::kHalf : Precision::kRange;
  }

 private:
  // A tiny constant elsewhere is an epsilon, and a tiny divisor becomes a division by zero.
  bool mayVanish(const Node& node, size_t input) const {
    if (layers_.contains(&node)) return !careful_ || input >= 2;
    return !careful_ && !node.input(input).isConstant() && !node.isAnyOf({"Div", "Sqrt"});
  }

  bool inRange(const Value& value, bool dispensable) const {
    const auto found = ranges_.find(value.name());
    const float largest = found == ranges_.end() ? INFINITY : found->second;
    const bool constant = value.isConstant();
    return largest <= (constant ? 4 : 1) * kLargest &&
           (dispensable || largest == 0 || largest >= kSmallest);
  }

  // The nodes that a layer comes after, and those that come after a layer or a float input.
  void findFeatures(const graph::Model& model) {
    beforeLayer_ = layers_;
    for (const Node* node : std::views::reverse(nodes_)) {
      if (!beforeLayer_.contains(node) || node->has(Trait::kReadsShape)) continue;
      for (const Value* input : node->dependencies()) beforeLayer_.insert(input->producer());
    }
    for (const graph::Declaration* feed : model.graph().feeds()) {
      if (feed->type() != ElementType::kInt64 && feed->type() != ElementType::kInt32) {
        features_.insert(feed->value);
      }
    }
    for (const Node* node : nodes_) {
      const bool feature =
          layers_.contains(node) || (node->is("Gather") && node->input(0).isConstant()) ||
          std::ranges::any_of(node->dependencies(),
                              [&](const Value* v) { return features_.contains(v); });
      if (!feature || node->has(Trait::kReadsShape) || makesIndexAFloat(*node, types_)) continue;
      features_.insert(node->outputs().begin(), node->outputs().end());
    }
  }

  // Backwards from where numbers must be exact, as far as a layer; and forwards from where an index
  // becomes a float, until it meets a feature.
  void findIndices() {
    Nodes exact;
    for (const Node* node : std::views::reverse(nodes_)) {
      const auto dependencies = node->dependencies();
      std::vector<const Value*> sources = exactInputs(*node, types_);
      // Without a layer, all that a choice reads is as good as decoding.
      if (layers_.empty() && node->has(Trait::kRounds | Trait::kSelects)) {
        sources.assign(dependencies.begin(), dependencies.end());
      }
      if (!sources.empty() && !node->has(Trait::kResizes)) indices_.insert(node);
      if (exact.contains(node) && !layers_.contains(node) && !node->has(Trait::kReadsShape)) {
        indices_.insert(node);
        sources.assign(dependencies.begin(), dependencies.end());
      }
      for (const Value* source : sources) {
        if (source != nullptr && isFloating(types_.at(*source).type)) {
          exact.insert(source->producer());
        }
      }
    }
    Nodes counted;
    for (const Node* node : nodes_) {
      const auto inputs = node->dependencies();
      const bool follows =
          std::ranges::any_of(inputs,
                              [&](const Value* v) { return counted.contains(v->producer()); }) &&
          std::ranges::none_of(inputs, [&](const Value* v) { return features_.contains(v); });
      if ((follows && !layers_.contains(node)) || makesIndexAFloat(*node, types_)) {
        counted.insert(node);
      }
    }
    indices_.merge(counted);
  }

  bool careful_;
  std::vector<Node*> nodes_;
  const graph::ShapeTable& types_;
  const Ranges& ranges_;
  int64_t opset_;
  Nodes layers_;
  Nodes beforeLayer_;
  Nodes indices_;
  std::unordered_set<const Value*> features_;
};

}  // namespace

bool isLearnedLayer(const Node& node, const graph::ShapeTable& types) {
  if (!node.has(Trait::kLayer)) return false;
  if (!node.has(Trait::kConvolution | Trait::kMatrixProduct)) return true;
  constexpr int64_t kMaxBins = 64;
  const Shape* weights = node.optionalInput(1) == nullptr ? nullptr : types.find(node.input(1));
  if (weights == nullptr || elementCount(*weights) > kMaxBins) return true;
  const Node* source = node.input(0).producer();
  while (source != nullptr && (source->has(Trait::kView) || source->is("Transpose"))) {
    source = source->input(0).producer();
  }
  const bool convertsBoxes = node.is("MatMul") && *weights == Shape{4, 4} && source != nullptr &&
                             source->has(Trait::kCuts);
  return !convertsBoxes && (source == nullptr || !source->is("Softmax"));
}

std::string_view reasonFor(Precision precision) {
  constexpr std::array<std::string_view, 9> kReasons = {
      "",
      "",
      "no float16 form",
      "after the last layer: decoding, scores and NMS",
      "indices, sizes and coordinates",
      "sums, powers and logarithms",
      "values outside float16's range",
      "asked for",
      "too sensitive on the samples"};
  return kReasons.at(static_cast<size_t>(precision));
}

std::optional<HalfPorts> halfPorts(const Node& node, const graph::ShapeTable& types,
                                   int64_t opset) {
  const onnx::OpSchema* schema =
      node.isStandard() && node.nested().empty() && !node.has(Trait::kNamesType) &&
              !failsInHalf(node)
          ? onnx::OpSchemaRegistry::Schema(node.op(), static_cast<int>(opset))
          : nullptr;
  if (schema == nullptr || schema->inputs().empty() || schema->outputs().empty()) {
    return std::nullopt;
  }
  const auto formal = [](const auto& all, size_t i) -> const auto& {
    return all[std::min(i, all.size() - 1)];
  };
  const auto isHalfType = [](onnx::DataType type) { return *type == "tensor(float16)"; };
  HalfPorts ports;
  std::set<std::string> converted;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.inputs()[i] == nullptr) continue;
    const graph::ShapeTable::Entry& info = types.at(node.input(i));
    if (!info.isTensor || info.type == ElementType::kUnknown) return std::nullopt;
    const bool setting = i > 0 && (node.is("Dropout") || node.has(Trait::kResizes));
    const auto& parameter = formal(schema->inputs(), i);
    if (info.type != ElementType::kFloat || setting ||
        std::ranges::none_of(parameter.GetTypes(), isHalfType)) {
      continue;
    }
    ports.inputs.push_back(i);
    converted.insert(parameter.GetTypeStr());
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.outputs()[i] == nullptr) continue;
    const graph::ShapeTable::Entry& info = types.at(node.output(i));
    if (!info.isTensor || info.type == ElementType::kUnknown) return std::nullopt;
    if (info.type != ElementType::kFloat) continue;
    if (!converted.contains(formal(schema->outputs(), i).GetTypeStr())) return std::nullopt;
    ports.outputs.push_back(i);
  }
  return ports.inputs.empty() ? std::nullopt : std::optional(ports);
}

Nodes nodesAskedFor(const graph::Model& model, std::span<const std::string> kept) {
  const std::set<std::string> names(kept.begin(), kept.end());
  std::set<std::string> unmatched = names;
  Nodes nodes;
  for (const Node* node : model.graph().nodes()) {
    for (const std::string& name : {node->name(), node->op()}) {
      if (names.contains(name)) nodes.insert(node);
      unmatched.erase(name);
    }
  }
  if (!unmatched.empty()) {
    throw badInput("--keep-fp32 names '{}', which is no node or op of this model",
                   *unmatched.begin());
  }
  return nodes;
}

HalfPlan planHalf(const graph::Model& model, const graph::ShapeTable& types, const Ranges& ranges,
                  std::span<const std::string> kept, bool careful) {
  const Planner planner(model, types, ranges, careful);
  const Nodes asked = nodesAskedFor(model, kept);
  HalfPlan plan;
  for (const Node* node : model.graph().nodes()) {
    const Precision own = planner.of(*node);
    plan.push_back(own == Precision::kHalf && asked.contains(node) ? Precision::kAsked : own);
  }
  return plan;
}

bool isHalf(const graph::Model& model) {
  int64_t balance = 0;
  const auto weigh = [&](const Value* value) {
    const auto tensor = value == nullptr ? std::nullopt : value->view();
    if (tensor && isFloating(tensor->type())) {
      balance += tensor->type() == ElementType::kHalf ? tensor->size() : -tensor->size();
    }
  };
  std::ranges::for_each(model.graph().initializers(), weigh);
  model.graph().forEachNode(
      [&](const Node& node) { std::ranges::for_each(node.outputs(), weigh); });
  return balance > 0 ||
         std::ranges::any_of(model.graph().feeds(), [](const graph::Declaration* feed) {
           return feed->type() == ElementType::kHalf;
         });
}

}  // namespace graft::passes
