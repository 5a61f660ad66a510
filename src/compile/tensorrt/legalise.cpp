#include "compile/tensorrt/legalise.h"

#include <algorithm>

#include "compile/tensorrt/marker.h"
#include "compile/tensorrt/obstacles.h"
#include "compile/tensorrt/older_opset.h"
#include "passes/measure.h"
#include "passes/opset.h"
#include "passes/probe.h"
#include "passes/substitute/lower.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

// What one rewrite makes may need another. No chain of them is this long.
constexpr int kMaxLegaliseRounds = 12;
// In elements: a folded operand is a setting, and a folded result may be a table of positions.
constexpr int64_t kMaxFoldedOperand = 1 << 16;
constexpr int64_t kMaxFoldedResult = 1 << 24;
// GridSample calls its cubic mode 'bicubic' up to here.
constexpr int64_t kLastBicubicOpset = 19;

class Legaliser {
 public:
  Legaliser(graph::Model& model, const LegaliseOptions& options)
      : model_(model),
        options_(options),
        info_(std::make_unique<ValueInfo>(model, options.measure(false))) {}

  Legalised run() {
    if (raiseOpset()) refresh();
    if (lowerCustomOps()) refresh();
    for (int round = 0; round < kMaxLegaliseRounds; ++round) {
      const std::vector<Node*> refused = refusedNodes();
      if (!rewrite(refused) && !fold(refused) && !leaveNewerOpset(refused)) break;
      refresh();
    }
    return {std::move(*info_), std::move(rewritten_)};
  }

 private:
  void refresh() {
    dropIdleCasts();
    info_ = std::make_unique<ValueInfo>(model_, options_.measure(true));
  }

  // ONNX's definitions cast float16 to float16, and ORT's CPU provider then may not load them.
  void dropIdleCasts() {
    const auto castsToHalf = [](const Node& node) {
      return node.is("Cast") && node.intAttribute("to", 0) == static_cast<int>(ElementType::kHalf);
    };
    if (model_.graph().findNode(castsToHalf) == nullptr) return;
    const graph::ShapeTable types = graph::inferShapes(model_);
    graph::Rewriter rewriter(model_, "graft/");
    for (const Node* node : model_.graph().nodes()) {
      if (castsToHalf(*node) && types.at(node->input(0)).type == ElementType::kHalf) {
        rewriter.replace(node->output(), node->input(0));
      }
    }
    rewriter.finish();
  }

  bool raiseOpset() {
    const int64_t before = model_.opset();
    if (before >= kOldestOpset || options_.keepsOpset) return false;
    try {
      passes::changeOpset(model_, kOldestOpset);
    } catch (const Error&) {
      return false;  // the nodes fall back, with that reason
    }
    rewritten_.push_back(fmt::format("the opset, from {} to {}", before, kOldestOpset));
    return true;
  }

  bool isExempt(const Node& node) const { return options_.isExempt && options_.isExempt(node); }

  std::vector<Node*> refusedNodes() const {
    std::vector<Node*> refused;
    model_.graph().forEachNode([&](Node& node) {
      if (markForTensorRt(node, *info_, options_.version) && !isExempt(node)) {
        refused.push_back(&node);
      }
    });
    return refused;
  }

  // The standard NMS is no gain, as TensorRT caps its candidates.
  bool lowerCustomOps() {
    passes::Rules rules = passes::loweringRules();
    std::ranges::copy(passes::deformConvExpansion(), std::back_inserter(rules));
    for (passes::Rule& rule : rules) {
      rule.check = [this, check = rule.check](const passes::NodeContext& context) {
        const passes::Verdict verdict = check(context);
        const bool stays = context.node.has(Trait::kNms) || isExempt(context.node) ||
                           supportOf(context.node, options_.version) != nullptr ||
                           (options_.keepsOpset && verdict.opset > model_.opset());
        return stays ? passes::Verdict{.refusal = "it stays"} : verdict;
      };
    }
    // In this opset, DeformConv is written with ops that need no plugin.
    const passes::ModelInfo info{.shapes = info_->example(), .askedOpset = newestOpsetOf(8)};
    const std::vector<std::string> lowered =
        passes::substitute(model_, rules, info, "graft/lower/");
    rewritten_.insert(rewritten_.end(), lowered.begin(), lowered.end());
    return !lowered.empty();
  }

  // New nodes go by the old one's name, which tells users, and --disable-op, where they come from.
  bool editEach(std::span<Node* const> nodes, const std::function<bool(const Edit&)>& edit) {
    if (nodes.empty()) return false;
    graph::Rewriter rewriter(model_, "");
    graph::Builder build(rewriter);
    const size_t before = rewritten_.size();
    for (Node* node : nodes) {
      std::string name = node->describe();
      rewriter.enter(node->graph());
      rewriter.setPrefix((node->name().empty() ? "graft/" + node->op() : node->name()) + "/");
      if (edit({build, *node, *info_})) rewritten_.push_back(std::move(name));
    }
    rewriter.enter(model_.graph());
    rewriter.finish();
    return rewritten_.size() > before;
  }

  bool expand(const Edit& edit) const {
    return !edit.node.has(Trait::kQuantised | Trait::kRandom) &&
           expandFunction(edit, [](std::string_view op) { return tensorRtOps().contains(op); });
  }

  // A node that falls back anyway stays as it is. So all are looked at before any is edited.
  bool rewrite(std::span<Node* const> refused) {
    std::unordered_map<const Node*, std::vector<const Condition*>> faults;
    for (const Node* node : refused) {
      faults[node] = failedConditions(*node, *info_, options_.version);
    }
    return editEach(refused, [&](const Edit& edit) {
      if (supportOf(edit.node, options_.version) == nullptr) return expand(edit);
      const std::vector<const Condition*>& failed = faults.at(&edit.node);
      const auto hasRewrite = [](const Condition* one) { return !one->rewrite.form.empty(); };
      return std::ranges::all_of(failed, hasRewrite) &&
             std::ranges::any_of(failed, [&](const Condition* one) {
               return one->rewrite.apply && one->rewrite.apply(edit);
             });
    });
  }

  // Dequantised weights would be four times as large, and no longer run as integers.
  bool canFold(const Value* value, int64_t limit) const {
    if (value == nullptr || value->isConstant() || value->producer() == nullptr ||
        &value->graph() != &model_.graph() || (value->uses().empty() && !value->isOutput())) {
      return false;
    }
    const Node& source = *value->producer();
    const bool fixed =
        info_->isConstant(*value) || (info_->hasFixedInputs() && info_->isFromShapes(*value));
    const int64_t count = info_->usualCount(*value);
    return fixed && count >= 0 && count <= limit && sizeOf(info_->type(*value)) > 0 &&
           !isExempt(source) &&
           (!source.has(Trait::kQuantised) || info_->type(source.input(0)) == ElementType::kInt32);
  }

  // Where a refused node, or one of its operands, is the same in every run, it becomes a constant.
  bool fold(std::span<Node* const> refused) {
    std::vector<Node*> sources;
    std::vector<std::string> names;
    ValueSet chosen;
    const auto choose = [&](std::span<Value* const> values, int64_t limit) {
      for (const Value* value : values) {
        if (!canFold(value, limit) || !chosen.insert(value).second) continue;
        names.push_back(value->name());
        if (sources.empty() || sources.back() != value->producer()) {
          sources.push_back(value->producer());
        }
      }
    };
    for (const Node* node : refused) {
      choose(node->outputs(), kMaxFoldedResult);
      if (supportOf(*node, options_.version) != nullptr) choose(node->inputs(), kMaxFoldedOperand);
    }
    if (names.empty()) return false;
    runtime::Tensors results;
    try {
      const runtime::Tensors feeds = options_.feeds();
      results = passes::Probe(model_).run({&feeds, 1}, names, options_.session)[0];
    } catch (const Error&) {
      return false;  // the nodes fall back, each with its reason
    }
    return editEach(sources, [&](const Edit& edit) {
      Values constants;
      for (const Value* output : edit.node.outputs()) {
        const bool folds = chosen.erase(output) > 0;
        constants.push_back(folds ? edit.build.constant(results.at(output->name())) : nullptr);
      }
      return std::ranges::any_of(constants, std::identity()) && edit.replaceWith(constants);
    });
  }

  bool leaveNewerOpset(std::span<Node* const> refused) {
    const int64_t newest = newestOpsetOf(options_.version);
    int64_t opset = model_.opset();
    for (const Node* node : refused) {
      const graph::Attribute* mode = node->is("GridSample") ? node->attribute("mode") : nullptr;
      if (mode != nullptr && mode->s() == "cubic") {
        opset = std::min({opset, newest, kLastBicubicOpset});
      } else if (!hasFormOf(*node, model_, newest)) {
        opset = std::min(opset, newest);
      }
    }
    if (opset == model_.opset() || options_.keepsOpset) return false;
    std::vector<Node*> newer;
    model_.graph().forEachNode([&](Node& node) {
      if (isNewerThan(node, opset) && !isExempt(node)) newer.push_back(&node);
    });
    if (editEach(newer, [&](const Edit& edit) { return expand(edit); })) return true;
    const int64_t before = model_.opset();
    if (!lowerOpset(model_, *info_, opset)) return false;
    rewritten_.push_back(fmt::format("the opset, from {} to {}", before, opset));
    return true;
  }

  graph::Model& model_;
  const LegaliseOptions& options_;
  std::unique_ptr<ValueInfo> info_;
  std::vector<std::string> rewritten_;
};

}  // namespace

LegaliseOptions usualLegaliseOptions(const graph::Model& model, const passes::Inputs& inputs,
                                     const runtime::SessionOptions& session) {
  const auto measure = [&model, &inputs, session](bool) {
    try {
      return passes::measureShapes(model, inputs, inputs.batch(), session);
    } catch (const Error&) {
      return graph::inferShapes(model, inputs.shapes(inputs.batch()));
    }
  };
  return {.version = kUsualTensorRt,
          .measure = measure,
          .feeds = [&inputs] { return inputs.example(inputs.batch()); },
          .session = session};
}

Legalised legalise(graph::Model& model, const LegaliseOptions& options) {
  return Legaliser(model, options).run();
}

}  // namespace graft::compiler
