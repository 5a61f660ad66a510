#include "passes/batch/per_image_loop.h"

#include <algorithm>
#include <ranges>

#include "graph/shapes.h"
#include "passes/batch/placement.h"

namespace graft::passes::batch {
namespace {

using graph::Builder;
using graph::Node;
using graph::Use;
using graph::Value;

bool canCross(const Value* value, const Tracker& tracker) {
  const auto at = tracker.find(value);
  return !at || (at->list == 0 && (at->outer == 1 || !tracker.hasOpenSize()));
}

void addWhatCannotCross(Region& region, const Analysis& analysis, const Tracker& tracker) {
  const Region original(analysis.nodes.begin(), analysis.nodes.end());
  std::vector<const Node*> pending(region.begin(), region.end());
  const auto join = [&](const Node* node) {
    if (original.contains(node) && region.insert(node).second) pending.push_back(node);
  };
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Value* input : node->dependencies()) {
      if (!canCross(input, tracker)) join(input->producer());
    }
    for (const Value* output : node->outputs()) {
      if (canCross(output, tracker)) continue;
      for (const Use use : output->uses()) join(&use.node->outermost());
    }
  }
}

// An integer layer ends where its sums are scaled, so it stays whole.
void addScaling(Region& region, const Analysis& analysis) {
  for (const Node* node : analysis.stuck) {
    if (!node->is("DynamicQuantizeLinear") || node->outputs()[1] == nullptr) continue;
    for (const Use scales : node->output(1).uses()) {
      if (!scales.node->is("Mul") || &scales.node->graph() != &node->graph()) continue;
      region.insert(scales.node);
      for (const Use sums : scales.node->output().uses()) {
        if (sums.node->is("Mul")) region.insert(&sums.node->outermost());
      }
    }
  }
}

// Returns whether the region grew.
bool addWhatLiesBetween(Region& region, const Analysis& analysis) {
  Region after = region;
  for (const Node* node : analysis.nodes) {
    const auto follows = [&](const Value* input) { return after.contains(input->producer()); };
    if (std::ranges::any_of(node->dependencies(), follows)) after.insert(node);
  }
  const size_t before = region.size();
  for (const Node* node : std::views::reverse(analysis.nodes)) {
    if (!region.contains(node)) continue;
    for (const Value* input : node->dependencies()) {
      if (after.contains(input->producer())) region.insert(input->producer());
    }
  }
  return region.size() > before;
}

// A value that the Loop gives out.
struct Result {
  Value* inner;
  std::string name;
  std::optional<BatchAxis> at;
  ElementType type;
  /// It is gathered in a sequence, because its shape is not fixed; otherwise the Loop stacks it.
  bool collected = false;
};

class LoopBuilder {
 public:
  LoopBuilder(std::vector<Node*> nodes, Tracker& tracker)
      : nodes_(std::move(nodes)),
        region_(nodes_.begin(), nodes_.end()),
        tracker_(tracker),
        build_(tracker.build()),
        rewriter_(tracker.rewriter()) {}

  std::map<std::string, Value*> run() {
    findResults();
    std::vector<Value*> inputs = {build_.gather(tracker_.batchSize(), build_.intScalar(0)),
                                  nullptr};
    size_t outputs = results_.size();
    for (const Result& result : results_) {
      if (!result.collected) continue;
      const auto type = static_cast<int64_t>(result.type);
      inputs.push_back(build_.op("SequenceEmpty", {}, {graph::intAttribute("dtype", type)}));
      outputs += isList(result) ? 1 : 0;
    }
    Node& loop = rewriter_.add({.op = "Loop", .inputs = inputs, .outputs = outputs});
    graph::Graph& body = rewriter_.addNested(loop, "body");
    graph::Graph& main = rewriter_.enter(body);
    Value& image = rewriter_.addInput(graph::tensorType(ElementType::kInt64, {}));
    rewriter_.enter(main);
    cutInputs(&image, body);

    std::map<std::string, Value*> counts;
    for (size_t i = 0; i < results_.size(); ++i) {
      hand(results_[i], &loop.output(i));
      if (isList(results_[i])) {
        Value* count = &loop.output(results_.size() + counts.size());
        counts[results_[i].name] = count;
      }
    }
    rewriter_.enter(body);
    rewriter_.adopt(nodes_);
    declareBody();
    rewriter_.enter(main);
    return counts;
  }

 private:
  static bool isList(const Result& result) { return result.at && result.at->list != 0; }

  std::vector<Use> usesInside(const Value& value) const {
    std::vector<Use> uses;
    std::ranges::copy_if(value.uses(), std::back_inserter(uses),
                         [&](Use use) { return region_.contains(&use.node->outermost()); });
    return uses;
  }

  const graph::Declaration* declarationOf(const Value& value) const {
    const auto outputs = rewriter_.model().graph().outputs();
    const auto found = std::ranges::find(outputs, &value, &graph::Declaration::value);
    return found == outputs.end() ? nullptr : &*found;
  }

  // The axis along which the images' rows are joined, for an output that no rule has followed.
  BatchAxis placeLost(const Value& value, const Shape& shape) const {
    const auto declared = declarationOf(value)->shape();
    const auto& inferred = tracker_.info(value).inferred;
    if (declared == shape && shape[0] == 1 && shape.size() > 2) return {};
    for (const auto& known : {inferred, declared}) {
      if (known && known->size() == shape.size() && std::ranges::count(*known, kDynamic) == 1) {
        return {static_cast<size_t>(std::ranges::find(*known, kDynamic) - known->begin()), 1,
                kLost};
      }
    }
    return {
        shape.size() > 2 && shape[0] == 1 && declared && !declared->empty() && (*declared)[0] == 1
            ? size_t{1}
            : size_t{0},
        1, kLost};
  }

  void findResults() {
    for (const Node* node : nodes_) {
      for (Value* value : node->outputs()) {
        if (value == nullptr ||
            (!value->isOutput() && usesInside(*value).size() == value->uses().size())) {
          continue;
        }
        const graph::ShapeTable::Entry& info = tracker_.info(*value);
        if (!info.shape) {
          throw badInput("the batch cannot be made dynamic: '{}' is no tensor", value->name());
        }
        Result result{value, value->name(), tracker_.find(value), info.type};
        const graph::Declaration* declared = declarationOf(*value);
        if (declared != nullptr && sizeOf(declared->type()) > 0) result.type = declared->type();
        if (result.at && !info.shape->empty()) {
          result.collected = result.at->list != 0 || !canMove(tracker_, *info.shape);
          if (result.at->list == kLost && declared != nullptr) {
            result.at = placeLost(*value, *info.shape);
          }
          if (result.collected) result.at->outer = 1;
          if (result.collected && sizeOf(result.type) == 0) result.type = ElementType::kFloat;
          tracker_.mark(*value, *result.at);
        }
        results_.push_back(result);
      }
    }
    std::ranges::stable_partition(results_, &Result::collected);
  }

  void cutInputs(Value* image, graph::Graph& body) {
    std::unordered_set<const Value*> seen;
    std::vector<std::pair<Value*, BatchAxis>> inputs;
    for (const Node* node : nodes_) {
      for (Value* input : node->dependencies()) {
        const auto at = tracker_.find(input);
        if (at && !region_.contains(input->producer()) && seen.insert(input).second) {
          inputs.emplace_back(input, *at);
        }
      }
    }
    for (const auto& [whole, at] : inputs) {
      const Shape& shape = tracker_.shape(*whole);
      const auto axis = static_cast<int64_t>(at.axis);
      const std::vector<Use> uses = usesInside(*whole);
      const bool stacked = shape.empty() || canMove(tracker_, shape);
      Value* source = stacked && !shape.empty() ? lift(tracker_, *whole) : whole;
      Value* each = stacked ? nullptr : build_.div(build_.dim(whole, axis), tracker_.batchSize());
      graph::Graph& main = rewriter_.enter(body);
      Value* begin = stacked ? nullptr : build_.mul(each, image);
      Value* part = stacked ? build_.gather(source, image)
                            : build_.slice(source, axis, begin, build_.add(begin, each));
      rewriter_.enter(main);
      for (const Use use : uses) rewriter_.setInput(*use.node, use.index, part);
    }
  }

  // Everything outside takes the Loop's result, under the old name.
  void hand(const Result& result, Value* all) {
    const Shape& shape = tracker_.shape(*result.inner);
    if (!result.at) {
      all = build_.gather(all, build_.intScalar(0));
    } else if (result.collected) {
      all = build_.op("ConcatFromSequence", {all},
                      {graph::intAttribute("axis", static_cast<int64_t>(result.at->axis))});
    } else if (!shape.empty()) {
      all = lower(tracker_, all, shape, *result.at);
    }
    const std::vector<Use> uses = usesInside(*result.inner);
    rewriter_.supersede(*result.inner, *all);
    for (const Use use : uses) rewriter_.setInput(*use.node, use.index, result.inner);
  }

  void declareBody() {
    const onnx::TypeProto flag = graph::tensorType(ElementType::kBool, {});
    rewriter_.addOutput(rewriter_.addInput(flag), flag);
    for (const Result& result : results_) {
      onnx::TypeProto tensor;
      if (sizeOf(result.type) > 0) {
        tensor.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(result.type));
      }
      if (!result.collected) {
        rewriter_.addOutput(*result.inner, tensor);
        continue;
      }
      onnx::TypeProto sequence;
      *sequence.mutable_sequence_type()->mutable_elem_type() = tensor;
      rewriter_.addOutput(
          *build_.op("SequenceInsert", {&rewriter_.addInput(sequence), result.inner}), sequence);
    }
    for (const Result& result : results_) {
      if (!result.at || result.at->list == 0) continue;
      Value* axis = build_.intScalar(static_cast<int64_t>(result.at->axis));
      rewriter_.addOutput(*build_.gather(build_.op("Shape", {result.inner}), axis),
                          graph::tensorType(ElementType::kInt64, {}));
    }
  }

  std::vector<Node*> nodes_;
  Region region_;
  Tracker& tracker_;
  Builder& build_;
  graph::Rewriter& rewriter_;
  std::vector<Result> results_;
};

}  // namespace

Region regionOf(const Analysis& analysis, const Tracker& tracker) {
  Region region(analysis.stuck.begin(), analysis.stuck.end());
  if (region.empty()) return region;
  addScaling(region, analysis);
  do {
    addWhatCannotCross(region, analysis, tracker);
  } while (addWhatLiesBetween(region, analysis));
  return region;
}

int64_t opsetFor(const Region& region, const Tracker& tracker) {
  constexpr int64_t kSequencesInLoops = 13;
  const auto collected = [&](const Value* value) {
    const auto at = tracker.find(value);
    if (!at) return false;
    const std::optional<Shape>& shape = tracker.info(*value).shape;
    return at->list != 0 ? value->isOutput() : !shape || !canMove(tracker, *shape);
  };
  const auto collects = [&](const Node* node) {
    return std::ranges::any_of(node->outputs(), collected);
  };
  if (std::ranges::any_of(region, collects)) return kSequencesInLoops;
  return region.empty() ? 0 : kRichOpset;
}

std::map<std::string, Value*> runPerImage(const Region& region, Tracker& tracker) {
  tracker.apply([&](const Node& node) { return !region.contains(&node); });
  // What the rules built for the region goes, since it uses values that are about to move.
  tracker.sweep();
  std::vector<Node*> nodes = tracker.rewriter().model().graph().nodes();
  std::erase_if(nodes, [&](const Node* node) { return !region.contains(node); });
  if (nodes.empty()) return {};
  return LoopBuilder(std::move(nodes), tracker).run();
}

}  // namespace graft::passes::batch
