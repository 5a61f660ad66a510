#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {

bool NodeContext::isConstant(size_t input) const {
  const auto found = inputs.find(input);
  return found == inputs.end() || found->second.known == Known::kAlways;
}

ElementType NodeContext::type(size_t input) const {
  const auto found = inputs.find(input);
  return found == inputs.end() ? kFloat32 : found->second.type.value_or(kFloat32);
}

int64_t NodeContext::rank(size_t input) const {
  const auto found = inputs.find(input);
  return found == inputs.end() || !found->second.dims ? -1 : found->second.dims.value().rank();
}

const OpTable& opTable() {
  static const OpTable kTable = [] {
    OpTable table;
    for (const auto add :
         {addActivations, addArithmetic, addAttention, addConcat, addConvolutions, addGathers,
          addLogic, addMatMuls, addNormalisations, addPooling, addQuantisers, addRecurrent,
          addReductions, addResizing, addSamplers, addScans, addShapes, addViews}) {
      add(table);
    }
    return table;
  }();
  return kTable;
}

bool isEvaluated(const NodeContext& context) {
  const Op& op = opTable().at(context.node.type);
  const auto early = [](const auto& input) { return input.second.known != Known::kInRun; };
  return op.readsOnlyShapes || std::ranges::all_of(context.inputs, early);
}

ElementType resultTypeOf(const NodeContext& context, size_t output) {
  const Op& op = opTable().at(context.node.type);
  return op.resultType == nullptr ? context.type(0) : op.resultType(context, output);
}

std::string refusalOf(const NodeContext& context) {
  const Node& node = context.node;
  const auto found = opTable().find(node.type);
  if (found == opTable().end()) return "the CPU engine does not have this op";
  const Op& op = found->second;
  if (node.opset < 7) return "its opset is older than 7";
  for (const auto& [index, input] : context.inputs) {
    const ElementType type = context.type(index);
    if (op.isSetting(index) && input.known == Known::kInRun) {
      return "a size or a setting of it depends on the data";
    }
    if (!isSupported(type)) return kOtherType;
    if (!isReal(type) && !op.takesIntegers && !op.isSetting(index) && index < op.firstIndex) {
      return "the CPU engine has this op for floats alone";
    }
  }
  const auto used = std::ranges::count_if(node.outputs, [](int value) { return value != kAbsent; });
  if (used == 0 || (!op.severalOutputs && (used > 1 || node.outputs[0] == kAbsent))) {
    return "it gives outputs other than the first";
  }
  for (const Condition& condition : op.conditions) {
    if (condition.fails(context)) return condition.reason;
  }
  return "";
}

std::optional<Unary> asUnary(const Node& node, const Constants& constants) {
  if (node.op->activation == nullptr || !isReal(node.resultType)) return std::nullopt;
  Unary unary;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kAbsent) continue;
    const bool isOperand = !node.op->isSetting(i);
    if (const Constant* constant = constantOf(node, i, constants); constant == nullptr) {
      if (!isOperand || unary.input != kAbsent) return std::nullopt;
      unary.input = node.inputs[i];
    } else if (isOperand && constant->dims.rank() > unary.rank) {
      unary.widest = node.inputs[i];
      unary.rank = constant->dims.rank();
    }
  }
  const std::optional<Activation> activation =
      unary.input == kAbsent ? std::nullopt : node.op->activation(node, constants);
  if (!activation) return std::nullopt;
  unary.activation = *activation;
  return unary;
}

const Constant* constantOf(const Node& node, size_t input, const Constants& constants) {
  if (node.input(input) == kAbsent) return nullptr;
  const std::optional<Constant>& constant = constants[node.input(input)];
  return constant ? &*constant : nullptr;
}

}  // namespace graft::engine::cpu
