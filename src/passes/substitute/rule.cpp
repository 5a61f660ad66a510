#include "passes/substitute/rule.h"

#include <set>

#include "passes/opset.h"

namespace graft::passes {

using graph::Builder;
using graph::Node;
using graph::Value;
using enum ElementType;

int64_t NodeContext::rank(size_t index) const {
  const auto& shape = info.shapes.at(node.input(index)).shape;
  return shape ? std::ssize(*shape) : -1;
}

int64_t NodeContext::size(size_t index, size_t axis) const {
  const auto& shape = info.shapes.at(node.input(index)).shape;
  return shape && axis < shape->size() ? (*shape)[axis] : kDynamic;
}

std::string NodeContext::text(std::string_view name, const std::string& fallback) const {
  const auto* attribute = node.attribute(name);
  return attribute == nullptr ? fallback : std::string(attribute->s());
}

std::vector<double> NodeContext::numbers(std::string_view name) const {
  const auto* attribute = node.attribute(name);
  if (attribute == nullptr) return {};
  if (attribute->has_i() || attribute->has_f()) return {real(name, 0)};
  std::vector<double> values(attribute->floats().begin(), attribute->floats().end());
  for (const int64_t value : attribute->ints()) values.push_back(static_cast<double>(value));
  return values;
}

Value* NodeContext::wide(Builder& build, size_t index) const {
  Value* value = node.optionalInput(index);
  return value == nullptr || type(index) == kFloat ? value : build.cast(value, kFloat);
}

Value* NodeContext::narrow(Builder& build, Value* result) const {
  if (type(0) == kUnknown) return build.op("CastLike", {result, input(0)});
  return type(0) == kFloat ? result : build.cast(result, type(0));
}

const Rule* findRule(const Rules& rules, const Node& node) {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.op == node.op() &&
           std::ranges::count(rule.domains, node.isStandard() ? "" : node.domain()) > 0;
  });
  return found == rules.end() ? nullptr : &*found;
}

std::vector<std::string> substitute(graph::Model& model, const Rules& rules, const ModelInfo& info,
                                    const std::string& prefix) {
  int64_t opset = 0;
  const auto accepted = [&] {
    std::vector<std::pair<Node*, const Rule*>> found;
    model.graph().forEachNode([&](Node& node) {
      const Rule* rule = findRule(rules, node);
      if (rule == nullptr) return;
      const Verdict verdict = rule->check({node, info});
      if (!verdict.refusal.empty()) return;
      opset = std::max(opset, verdict.opset);
      found.emplace_back(&node, rule);
    });
    return found;
  };
  if (accepted().empty()) return {};
  if (opset > model.opset()) changeOpset(model, opset);

  graph::Rewriter rewriter(model, prefix);
  Builder build(rewriter);
  std::vector<std::string> replaced;
  std::set<std::string> domains;
  for (const auto& [node, rule] : accepted()) {
    rewriter.enter(node->graph());
    const Values outputs = rule->write(build, {*node, info});
    replaced.push_back(node->describe());
    if (!node->isStandard()) domains.insert(node->domain());
    for (size_t i = 0; i < std::min(outputs.size(), node->outputs().size()); ++i) {
      if (node->outputs()[i] != nullptr && outputs[i] != nullptr) {
        rewriter.supersede(node->output(i), *outputs[i]);
      }
    }
  }
  rewriter.enter(model.graph());
  rewriter.finish();
  for (const std::string& domain : domains) model.dropDomain(domain);
  return replaced;
}

Value* shaped(Builder& build, Value* value, Values sizes) {
  return build.op("Reshape", {value, build.concat(std::move(sizes), 0)},
                  {graph::intAttribute("allowzero", 1)});
}

Value* ramp(Builder& build, Value* count, float step) {
  return build.times(build.cast(build.iota(count), kFloat), step);
}

}  // namespace graft::passes
