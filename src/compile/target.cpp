#include "compile/target.h"

#include <algorithm>

#include "compile/cpu/marker.h"
#include "compile/tensorrt/marker.h"
#include "compile/tensorrt/precision.h"
#include "support/engine_format.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

// Only tensors of numbers pass in and out of an engine.
Refusal checkValues(const graph::Node& node, const ValueInfo& info) {
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const graph::Value* value : values) {
      if (value == nullptr) continue;
      if (!info.isTensor(*value)) {
        return {"it works on a sequence or an optional value", "export a tensor in its place"};
      }
      if (info.type(*value) == ElementType::kString) return {"it works on strings"};
      if (info.type(*value) == ElementType::kUnknown && node.graph().owner() == nullptr) {
        return {"the type of one of its values is not known",
                "give inputs that the model runs on with --sample"};
      }
    }
  }
  return {};
}

}  // namespace

Refusal Target::mark(const graph::Node& node, const ValueInfo& info, const ValueSet& held) const {
  if (Refusal own =
          isCpu() ? markForCpu(node, info, held) : markForTensorRt(node, info, tensorRt)) {
    return own;
  }
  if (Refusal values = checkValues(node, info)) return values;
  if (Refusal mixed = isWeaklyTyped() ? checkNestedPrecision(node, info) : Refusal()) return mixed;
  for (const graph::Node::Nested& nested : node.nested()) {
    for (const graph::Node* inner : nested.graph->nodes()) {
      if (const Refusal refusal = mark(*inner, info, held)) {
        return {fmt::format("it has {} inside: {}", inner->op(), refusal.reason), refusal.remedy};
      }
    }
  }
  return {};
}

std::span<const Target> targets() {
  static const std::vector<Target> kAll = {
      {engine_format::kCpuTarget}, {"tensorrt-8.6", 8}, {"tensorrt-10", 10}, {"tensorrt-11", 11}};
  return kAll;
}

const Target& targetNamed(std::string_view name) {
  std::vector<std::string_view> choices;
  for (const Target& target : targets()) {
    if (target.name == name) return target;
    choices.emplace_back(target.name);
  }
  throw badInput("there is no target named '{}'", name)
      .expected(fmt::format("{}", fmt::join(choices, ", ")));
}

}  // namespace graft::compiler
