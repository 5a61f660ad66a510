#include "passes/batch/analysis.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "passes/batch/outputs.h"
#include "passes/batch/rules.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

template <class... Add>
Rules rulesOf(Add... add) {
  Rules rules;
  (add(rules), ...);
  return rules;
}

// Any other plugin is taken to keep the batch on its first axis. Verification shows whether it
// does.
Rule directRule(const Node& node) {
  static const Rules kDirect = rulesOf(addArithmeticRules, addLayoutRules);
  if (const Rule rule = kDirect.find(node)) return rule;
  const bool standard = node.isStandard() && onnx::OpSchemaRegistry::Schema(node.op()) != nullptr;
  const bool packsImages = node.has(Trait::kDataSized | Trait::kOtherRows);
  return standard || packsImages || !node.nested().empty() ? nullptr : followFirstAxis;
}

// The direct rules that hold whatever the size of the batch axis, and so for lists.
bool suitsLists(const Node& node) {
  return node.has(Trait::kUnary | Trait::kReduces | Trait::kCuts) ||
         node.isAnyOf({"ArgMax", "ArgMin", "Concat", "Gather", "Softmax", "Squeeze", "TopK",
                       "Transpose", "Unsqueeze"});
}

class Walk {
 public:
  explicit Walk(Tracker& tracker) : tracker_(tracker) {}

  void visit(Node& node, Analysis& analysis) {
    bool batched = false;
    bool list = false;
    bool lost = false;
    bool scalar = false;
    for (const Value* input : node.dependencies()) {
      const auto at = tracker_.find(input);
      if (!at) continue;
      batched = true;
      list |= at->list != 0;
      lost |= at->list == kLost;
      scalar |= tracker_.info(*input).shape == Shape{};
    }
    if (!batched) return;

    static const Rules kRows = rulesOf(addRowRules);
    static const Rules kLifted = rulesOf(addLiftedRules);
    const bool single = tracker_.exportBatch() == 1;
    const bool direct = (!scalar || node.has(Trait::kReadsShape)) && (!list || suitsLists(node));
    refusal_.reset();
    if (!lost) {
      if (direct && attempt(directRule(node), node)) return;
      if (refusal_ && refusal_->mixes && !analysis.mixing && analysis.stuck.empty() && !list) {
        analysis.mixing = node.describe() + " " + refusal_->reason;
      }
      if (single && attempt(kRows.find(node), node)) return tracker_.needOpset(kRichOpset);
      if (single && !list && attempt(kLifted.find(node), node)) return;
    }
    if (analysis.stuck.empty()) {
      analysis.stuckReason =
          node.describe() + " " +
          (refusal_ ? refusal_->reason
                    : "is an op through which the batch axis cannot be followed");
    }
    analysis.stuck.push_back(&node);
    markAsLooped(node);
  }

 private:
  bool attempt(Rule rule, Node& node) {
    if (rule == nullptr) return false;
    try {
      rule(node, tracker_);
      return true;
    } catch (const Refusal& refusal) {
      if (!refusal_) refusal_ = refusal;
      tracker_.undo(node);
      return false;
    }
  }

  bool varies(const Value* value) const {
    const auto at = tracker_.find(value);
    return at && at->list != 0;
  }

  // Whether the shapes of the outputs may depend on the image, as far as the node shows.
  bool givesVaryingShapes(const Node& node) const {
    if (node.has(Trait::kReadsShape)) return false;
    if (node.has(Trait::kScatters)) return varies(&node.input(0));
    std::vector<size_t> sizes = node.traits().sizes;
    if (node.is("If")) sizes = {0};
    if (node.is("Loop")) sizes = {0, 1};
    return node.holds(Trait::kDataSized) ||
           std::ranges::any_of(node.dependencies(), [&](const Value* v) { return varies(v); }) ||
           std::ranges::any_of(sizes, [&](size_t index) {
             return tracker_.find(node.optionalInput(index)).has_value();
           });
  }

  void markAsLooped(const Node& node) {
    const bool varying = givesVaryingShapes(node);
    for (const Value* output : node.outputs()) {
      if (output == nullptr) continue;
      const graph::ShapeTable::Entry& info = tracker_.info(*output);
      const bool lost = !info.isTensor || (varying && info.measured && info.shape != Shape{});
      const size_t list = lost || tracker_.exportBatch() > 1 ? kLost : 0;
      const std::optional<size_t> state = axisOfState(tracker_, *output);
      tracker_.mark(*output, state && tracker_.exportBatch() == 1 ? BatchAxis{*state}
                                                                  : BatchAxis{.list = list});
    }
  }

  Tracker& tracker_;
  std::optional<Refusal> refusal_;  // the first for this node
};

}  // namespace

Analysis analyse(Tracker& tracker) {
  Analysis analysis{.nodes = tracker.rewriter().model().graph().nodes()};
  Walk walk(tracker);
  for (Node* node : analysis.nodes) walk.visit(*node, analysis);
  return analysis;
}

}  // namespace graft::passes::batch
