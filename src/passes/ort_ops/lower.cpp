#include "passes/ort_ops/lower.h"

#include <map>

#include "passes/ort_ops/rules.h"

namespace graft::passes {
namespace ort {

std::function<Verdict(const NodeContext&)> typed(int64_t opset, size_t input) {
  return [=](const NodeContext& context) {
    return Verdict{opset, isFloating(context.type(input))
                              ? ""
                              : "it is not known to work on float32, float16 or float64"};
  };
}

std::vector<graph::Attribute> attributesNamed(const graph::Node& node,
                                              std::initializer_list<std::string_view> names) {
  std::vector<graph::Attribute> attributes;
  for (const std::string_view name : names) {
    if (const auto* attribute = node.attribute(name)) attributes.push_back(*attribute);
  }
  return attributes;
}

namespace {

// ORT imports every domain that it knows into a model that it saves. Other runtimes refuse some,
// even unused.
void dropUnusedDomains(graph::Model& model) {
  const auto imports = model.header().opset_import();
  for (const auto& entry : imports) model.dropDomain(entry.domain());
}

Rules rulesFor(int64_t opset) {
  Rules rules;
  addLayerRules(rules);
  addActivationRules(rules);
  addNormRules(rules);
  addAttentionRules(rules);
  addQuantisedRules(rules);
  if (opset >= 17) {
    std::erase_if(rules, [](const Rule& rule) { return rule.op == "LayerNormalization"; });
  }
  return rules;
}

// ORT declares what it has inferred. Only that reaches into nested graphs, or stands in for a run.
void addDeclared(const graph::Graph& graph, graph::ShapeTable& table) {
  for (const auto list : {graph.inputs(), graph.outputs(), graph.valueInfo()}) {
    for (const graph::Declaration& declared : list) {
      if (declared.value == nullptr) continue;
      graph::ShapeTable::Entry& entry = table[declared.value->name()];
      if (entry.type == ElementType::kUnknown) entry.type = declared.type();
      if (const auto shape = declared.shape(); shape && !entry.shape) {
        entry.shape = Shape(shape->size(), kDynamic);
      }
    }
  }
  for (const graph::Node* node : graph.nodes()) {
    for (const graph::Node::Nested& inner : node->nested()) addDeclared(*inner.graph, table);
  }
}

// These are the work of ORT's highest level, which is its default.
bool hasLayoutOfOneCpu(const graph::Node& node) {
  return node.domain() == "com.microsoft.nchwc" || node.domain() == "com.ms.internal.nhwc" ||
         node.op().starts_with("Nhwc") || node.intAttribute("channels_last", 0) != 0;
}

void explainRest(const graph::Model& model, const Rules& rules, const ModelInfo& info,
                 Warnings& warnings) {
  std::map<std::string, std::vector<const graph::Node*>> byReason;
  model.graph().forEachNode([&](graph::Node& node) {
    if (!isOrtOp(node, model.opset())) return;
    const Rule* rule = findRule(rules, node);
    std::string reason;
    if (hasLayoutOfOneCpu(node)) {
      reason =
          "ONNX Runtime gave it a memory layout for the CPU that it was saved on; use the model "
          "from before ORT optimised it, or save that with ORT_ENABLE_EXTENDED";
    } else if (rule != nullptr) {
      reason = rule->check({node, info}).refusal;
    } else {
      reason = fmt::format("Graft has no standard form for ONNX Runtime's {}", node.op());
    }
    byReason[reason].push_back(&node);
  });
  for (const auto& [reason, nodes] : byReason) {
    warnings.push_back(fmt::format(
        "{} is not lowered{}: {}", nodes[0]->describe(),
        nodes.size() > 1 ? fmt::format(", nor are {} more like it", nodes.size() - 1) : "",
        reason));
  }
}

}  // namespace
}  // namespace ort

bool isOrtOp(const graph::Node& node, int64_t opset) {
  return node.domain().starts_with(ort::kDomain) || node.domain().starts_with("com.ms.") ||
         node.is("SimplifiedLayerNormalization") || (node.is("LayerNormalization") && opset < 17);
}

bool hasOrtOps(const graph::Model& model) {
  const int64_t opset = model.opset();
  bool found = false;
  model.graph().forEachNode([&](const graph::Node& node) { found |= isOrtOp(node, opset); });
  return found;
}

std::vector<std::string> lowerOrtOps(graph::Model& model,
                                     const std::function<graph::ShapeTable()>& measure,
                                     Warnings& warnings) {
  std::vector<std::string> lowered;
  if (hasOrtOps(model)) {
    ModelInfo info;
    try {
      info.shapes = measure();
    } catch (const Error&) {
      info.shapes = graph::inferShapes(model);  // the rules say if they need more
    }
    ort::addDeclared(model.graph(), info.shapes);
    const Rules rules = ort::rulesFor(model.opset());
    lowered = substitute(model, rules, info, "graft/lower/");
    ort::explainRest(model, rules, info, warnings);
  }
  ort::dropUnusedDomains(model);
  return lowered;
}

}  // namespace graft::passes
