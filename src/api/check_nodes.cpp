// Holds single nodes against what is to replace them.
#include <set>

#include "api/conversion.h"
#include "detect/plugins/lower.h"
#include "passes/execution.h"
#include "passes/substitute/examples.h"
#include "verify/difference.h"

namespace graft::api {
namespace {

// A model of one node.
class Alone {
 public:
  explicit Alone(Conversion& conversion)
      : options_(conversion.session), model_(empty(conversion)) {}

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
      rewriter_.addOutput(copy.output(i), names_.emplace_back(node.output(i).name()),
                          outputType(i));
    }
    title_ = node.describe();
  }

  void compare(const std::function<void(graph::Model&)>& replace) {
    const runtime::Tensors expected = run();
    replace(model_);
    for (const auto& [name, actual] : run()) {
      const verify::Difference difference = verify::compareTensors(actual, expected.at(name));
      if (difference.found.empty()) continue;
      throw checkFailed("on inputs made for it, the replacement of {} differs from it in '{}'",
                        title_, name)
          .found(difference.found)
          .expected(difference.expected);
    }
  }

 private:
  static graph::Model empty(const Conversion& conversion) {
    onnx::ModelProto proto;
    proto.set_ir_version(std::max<int64_t>(conversion.model.irVersion(), 4));
    proto.mutable_graph()->set_name("alone");
    graph::Model model(std::move(proto));
    model.importDomain("", std::max<int64_t>(conversion.model.opset(), 7));
    return model;
  }

  runtime::Tensors run() const {
    try {
      return passes::openSession(model_.toProto(), options_).run(feeds_, names_);
    } catch (const Error& error) {
      throw badInput("{} cannot be checked", title_).found(error.message());
    }
  }

  runtime::SessionOptions options_;
  graph::Model model_;
  graph::Rewriter rewriter_{model_, "alone/"};
  runtime::Tensors feeds_;
  std::vector<std::string> names_;
  std::string title_;
};

// Nodes that agree in this are checked once.
std::string kindOf(const passes::Site& site) {
  std::string kind = fmt::format("{} {} {}", site.node.domain(), site.node.op(), site.rank(0));
  for (const graph::Value* input : site.node.inputs()) kind += input == nullptr ? '-' : '+';
  for (const graph::Attribute& attribute : site.node.attributes()) {
    kind += attribute.SerializeAsString();
  }
  return kind;
}

}  // namespace

// Inputs after the boxes and scores keep their constants, or get ones.
void checkPluginLowering(Conversion& conversion) {
  const graph::ShapeTable& shapes = conversion.survey().shapes;
  for (graph::Node* node : conversion.model.graph().nodes()) {
    if (!detect::canLower(*node)) continue;
    Alone alone(conversion);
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
    alone.compare([&](graph::Model& model) {
      Warnings ignored;
      detect::lowerNms(model, passes::survey(model, passes::Inputs(model, {}), conversion.session),
                       ignored);
    });
  }
}

void checkRules(Conversion& conversion, const passes::Rules& rules, const passes::Facts& facts) {
  std::set<std::string> seen;
  conversion.model.graph().forEachNode([&](graph::Node& node) {
    const passes::Site site{node, facts};
    const passes::Rule* rule = passes::findRule(rules, node);
    if (rule == nullptr || !rule->check(site).refusal.empty()) return;
    if (!seen.insert(kindOf(site)).second) return;
    const std::vector<Tensor> examples = passes::exampleInputs(site);
    if (node.inputs().size() > examples.size()) {
      throw badInput("{} has {} inputs", node.describe(), node.inputs().size())
          .expected(fmt::format("at most {}", examples.size()));
    }
    Alone alone(conversion);
    passes::Values inputs(node.inputs().size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs()[i] != nullptr) inputs[i] = alone.feed(examples[i]);
    }
    const bool indices = node.op() == "NonMaxSuppression";
    onnx::TypeProto type =
        graph::tensorType(indices ? ElementType::kInt64 : ElementType::kFloat, {});
    type.mutable_tensor_type()->clear_shape();
    alone.add(node, inputs, [&](size_t) { return type; });
    alone.compare([&](graph::Model& model) {
      passes::substitute(model, rules,
                         {graph::inferShapes(model), facts.fixedSizes, facts.askedOpset},
                         "graft/check/");
    });
  });
}

}  // namespace graft::api
