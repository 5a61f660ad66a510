#include "compile/tensorrt/marker.h"

#include <algorithm>

#include "compile/tensorrt/older_opset.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

using enum ElementType;
using graph::Node;
using graph::Value;

constexpr int64_t kMaxAxes = 8;

std::string nameOfVersion(int version) {
  return version == 8 ? "TensorRT 8.6" : fmt::format("TensorRT {}", version);
}

// In whatever version.
const OpSupport* findOp(const Node& node) {
  const auto found = tensorRtOps().find(node.op());
  return found != tensorRtOps().end() && (node.isStandard() || found->second.plugin)
             ? &found->second
             : nullptr;
}

Refusal missingOp(const Node& node, int version) {
  const OpSupport* support = findOp(node);
  const std::string reason = fmt::format("{} has no {}", nameOfVersion(version), node.op());
  if (support != nullptr && version < support->versions.first) {
    return {reason, fmt::format("--target tensorrt-{}", support->versions.first)};
  }
  if (node.has(graph::Trait::kNms)) {
    return {reason, "`graft convert --nms trt-efficient`, or `--lower`"};
  }
  if (!node.isStandard()) {
    return {reason, "`graft convert --lower`, if Graft has a standard form for it"};
  }
  if (node.has(graph::Trait::kQuantised)) {
    return {reason, "compile the float model, or quantise it statically to QDQ form"};
  }
  return {reason};
}

// In a newer opset than the parser knows, a node is fine while it has only what the older op has.
Refusal checkOpset(const Node& node, const graph::Model& model, int version) {
  if (model.opset() < kOldestOpset) {
    return {fmt::format("TensorRT reads opset {} or later", kOldestOpset),
            "`graft convert --opset 13`"};
  }
  const int64_t newest = newestOpsetOf(version);
  if (hasFormOf(node, model, newest)) return {};
  return {fmt::format("it has a form from after opset {}, the newest that {} reads", newest,
                      nameOfVersion(version)),
          fmt::format("export the model with opset {}", newest)};
}

// The value whose type the table of ops means.
const Value* dataOf(const Node& node) {
  const bool makes =
      node.inputs().empty() ||
      node.isAnyOf({"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "Where"});
  return makes               ? node.outputs()[0]
         : node.is("OneHot") ? node.optionalInput(2)
                             : node.optionalInput(0);
}

// uint8 only enters and leaves a network, and int8 is only what is quantised.
bool isSpecialUse(const Node& node, const Value& value, ElementType type) {
  if (type == kInt8) return node.isAnyOf({"Constant", "DequantizeLinear", "QuantizeLinear"});
  const bool made = value.producer() == &node;
  return type == kUint8 && node.is("Cast") && node.graph().owner() == nullptr &&
         (made ? value.uses().empty() : !value.isConstant());
}

Refusal checkTypes(const Node& node, const ValueInfo& info, const OpSupport& support, int version) {
  static const Types kUsual = {kUnknown, kFloat, kHalf, kInt32, kInt64, kBool};
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (value == nullptr) continue;
      const ElementType type = info.type(*value);
      if (info.rank(*value) > kMaxAxes) {
        return {fmt::format("TensorRT's tensors have at most {} axes", kMaxAxes)};
      }
      if (std::ranges::count(kUsual, type) > 0 || (type == kBfloat16 && version > 8) ||
          isSpecialUse(node, *value, type)) {
        continue;
      }
      if (type == kDouble) return {"TensorRT has no float64", "export the model in float32"};
      return {fmt::format("TensorRT does not compute in {}", nameOf(type)),
              "cast it to int32 or float32"};
    }
  }
  const Value* data = dataOf(node);
  const ElementType type = data == nullptr ? kUnknown : info.type(*data);
  const Types& taken = version == 8 ? support.oldTypes : support.types;
  if (type == kUnknown || std::ranges::count(taken, type) > 0 ||
      (node.is("Constant") && type == kInt8)) {
    return {};
  }
  return {fmt::format("{} has no {} for {}", nameOfVersion(version), node.op(), nameOf(type)),
          node.is("DequantizeLinear") ? "keep the bias in float32"
                                      : fmt::format("cast it to {}", nameOf(taken[0]))};
}

}  // namespace

const OpSupport* supportOf(const Node& node, int version) {
  const OpSupport* support = findOp(node);
  return support != nullptr && support->versions.has(version) && !node.outputs().empty() ? support
                                                                                         : nullptr;
}

std::vector<const Condition*> failedConditions(const Node& node, const ValueInfo& info,
                                               int version) {
  static const auto kByOp = [] {
    std::multimap<std::string_view, const Condition*> byOp;
    for (const Condition& condition : tensorRtConditions()) {
      for (const std::string_view op : condition.ops) byOp.emplace(op, &condition);
    }
    return byOp;
  }();
  std::vector<const Condition*> failed;
  if (supportOf(node, version) == nullptr) return failed;
  for (auto [entry, end] = kByOp.equal_range(node.op()); entry != end; ++entry) {
    const Condition& condition = *entry->second;
    if (condition.versions.has(version) && condition.fails(node, info)) {
      failed.push_back(&condition);
    }
  }
  return failed;
}

Refusal markForTensorRt(const Node& node, const ValueInfo& info, int version) {
  const OpSupport* support = supportOf(node, version);
  if (support == nullptr) return missingOp(node, version);
  // A condition that no rewrite meets is the true reason.
  const std::vector<const Condition*> failed = failedConditions(node, info, version);
  const auto lasting = std::ranges::find_if(
      failed, [](const Condition* condition) { return condition->rewrite.form.empty(); });
  if (!failed.empty()) return (lasting == failed.end() ? failed[0] : *lasting)->refusal;
  if (Refusal refusal = checkOpset(node, info.model(), version)) return refusal;
  return checkTypes(node, info, *support, version);
}

}  // namespace graft::compiler
