#include "verify/replacements.h"

#include <set>

#include "detect/plugins/lower.h"
#include "passes/substitute/examples.h"
#include "verify/compare.h"

namespace graft::verify {
namespace {

// A model of one node.
class Alone {
 public:
  explicit Alone(load::LoadedModel& loaded) : options_(loaded.session), model_(empty(loaded)) {}

  graph::Value* feed(const Tensor& tensor) {
    graph::Value& input = rewriter_.addInput(graph::tensorType(tensor.type(), tensor.shape()));
    feeds_[input.name()] = tensor;
    return &input;
  }

  graph::Value* constant(const Tensor& tensor) { return &rewriter_.addConstant(tensor); }

  void add(const graph::Node& node, const passes::Values& inputs,
           const std::function<onnx::TypeProto(size_t)>& outputType) {
    const graph::Node& copy =
        rewriter_.add({node.op(), inputs, node.attributes(), node.outputs().size(), node.domain()});
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.outputs()[i] == nullptr) continue;
      rewriter_.addOutput(copy.output(i), node.output(i).name(), outputType(i));
    }
    title_ = node.describe();
  }

  void check(const std::function<void(graph::Model&)>& replace) {
    graph::Model replaced(model_.toProto());
    replace(replaced);
    const passes::Inputs inputs(model_);
    Side reference{title_, model_, inputs};
    Side candidate{"its replacement", replaced, inputs};
    const RunPlan plan{{wholeRun("on inputs made for it", 1, [this] { return feeds_; })}};
    const Verdict verdict = compare(reference, candidate, plan, {.ort = options_.ort});
    if (verdict.obstacle) {
      throw badInput("{} cannot be checked", title_).found(verdict.obstacle->found());
    }
    if (const auto& at = verdict.mismatch) {
      const std::string how =
          at->fault.empty() ? fmt::format("differs from it in '{}'", at->value) : "does not run";
      throw checkFailed("on inputs made for it, the replacement of {} {}", title_, how)
          .found(at->found)
          .expected(at->expected);
    }
  }

 private:
  static graph::Model empty(const load::LoadedModel& loaded) {
    onnx::ModelProto proto;
    proto.set_ir_version(std::max<int64_t>(loaded.model.irVersion(), 4));
    proto.mutable_graph()->set_name("alone");
    graph::Model model(std::move(proto));
    model.importDomain("", std::max<int64_t>(loaded.model.opset(), 7));
    return model;
  }

  runtime::SessionOptions options_;
  graph::Model model_;
  graph::Rewriter rewriter_{model_, "alone/"};
  runtime::Tensors feeds_;
  std::string title_;
};

// Nodes that agree in this are checked once.
std::string kindOf(const passes::NodeContext& context) {
  std::string kind =
      fmt::format("{} {} {}", context.node.domain(), context.node.op(), context.rank(0));
  for (const graph::Value* input : context.node.inputs()) kind += input == nullptr ? '-' : '+';
  for (const graph::Attribute& attribute : context.node.attributes()) {
    kind += attribute.SerializeAsString();
  }
  return kind;
}

}  // namespace

// Inputs after the boxes and scores keep their constants, or get ones.
void checkPluginLowering(load::LoadedModel& loaded) {
  const graph::ShapeTable& shapes = loaded.measurement().shapes;
  for (graph::Node* node : loaded.model.graph().nodes()) {
    if (!detect::canLower(*node)) continue;
    Alone alone(loaded);
    passes::Values inputs;
    for (const Tensor& tensor : detect::crowdedInputs(*node, shapes)) {
      inputs.push_back(alone.feed(tensor));
    }
    while (const graph::Value* input = node->optionalInput(inputs.size())) {
      const Tensor ones(ElementType::kFloat, shapes.of(*input));
      std::ranges::fill(ones.values<float>(), 1.0F);
      inputs.push_back(
          alone.constant(input->constant().value_or(ones.cast(shapes.at(*input).type))));
    }
    alone.add(*node, inputs, [&](size_t i) {
      return graph::tensorType(shapes.at(node->output(i)).type, shapes.of(node->output(i)));
    });
    alone.check([&](graph::Model& model) {
      Warnings ignored;
      detect::lowerNms(model, passes::measurement(model, passes::Inputs(model), loaded.session),
                       ignored);
    });
  }
}

void checkRules(load::LoadedModel& loaded, const passes::Rules& rules,
                const passes::ModelInfo& info) {
  std::set<std::string> seen;
  loaded.model.graph().forEachNode([&](graph::Node& node) {
    const passes::NodeContext context{node, info};
    const passes::Rule* rule = passes::findRule(rules, node);
    if (rule == nullptr || !rule->check(context).refusal.empty()) return;
    if (!seen.insert(kindOf(context)).second) return;
    const std::vector<Tensor> examples = passes::exampleInputs(context);
    if (node.inputs().size() > examples.size()) {
      throw badInput("{} has {} inputs", node.describe(), node.inputs().size())
          .expected(fmt::format("at most {}", examples.size()));
    }
    Alone alone(loaded);
    passes::Values inputs(node.inputs().size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs()[i] != nullptr) inputs[i] = alone.feed(examples[i]);
    }
    const bool indices = node.has(graph::Trait::kNms);
    onnx::TypeProto type =
        graph::tensorType(indices ? ElementType::kInt64 : ElementType::kFloat, {});
    type.mutable_tensor_type()->clear_shape();
    alone.add(node, inputs, [&](size_t) { return type; });
    alone.check([&](graph::Model& model) {
      passes::substitute(model, rules,
                         {graph::inferShapes(model), info.fixedSizes, info.askedOpset},
                         "graft/check/");
    });
  });
}

}  // namespace graft::verify
