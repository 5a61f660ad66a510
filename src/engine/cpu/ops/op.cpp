#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {

bool Site::isConstant(size_t input) const {
  const auto found = inputs.find(input);
  return found == inputs.end() || found->second.known == Known::kAlways;
}

int64_t Site::rank(size_t input) const {
  const auto found = inputs.find(input);
  return found == inputs.end() || !found->second.dims ? -1 : found->second.dims.value().rank();
}

const OpTable& opTable() {
  static const OpTable kTable = [] {
    OpTable table;
    for (const auto add :
         {addActivations, addArithmetic, addConvolutions, addJoining, addNormalisations, addPooling,
          addProducts, addReductions, addResizing, addSizes, addViews}) {
      add(table);
    }
    return table;
  }();
  return kTable;
}

bool isEvaluated(const Site& site) {
  const Op& op = opTable().at(site.node.type);
  const auto early = [](const auto& input) { return input.second.known != Known::kInRun; };
  return op.means != Means::kKernel &&
         (op.readsOnlyShapes || std::ranges::all_of(site.inputs, early));
}

std::string refusalOf(const Site& site) {
  const Node& node = site.node;
  const auto found = opTable().find(node.type);
  if (found == opTable().end()) return "the CPU engine does not have this op";
  const Op& op = found->second;
  if (node.opset < 7) return "its opset is older than 7";
  const bool evaluated = isEvaluated(site);
  if (!evaluated && op.means == Means::kEvaluation) {
    return "the CPU engine has this op for shapes and constants alone";
  }
  for (const auto& [index, input] : site.inputs) {
    const ElementType type = input.type.value_or(ElementType::kFloat);
    if (index >= op.firstSetting && input.known == Known::kInRun) {
      return "a size, an index or a setting of it depends on the data";
    }
    const bool early = input.known != Known::kInRun && (evaluated || index >= op.firstSetting);
    if (early ? !isSupported(type) : !isReal(type)) {
      return "it works on a type other than float32 and float16";
    }
  }
  const auto used = std::ranges::count_if(node.outputs, [](int value) { return value != kAbsent; });
  if (used == 0 || (!op.severalOutputs && (used > 1 || node.outputs[0] == kAbsent))) {
    return "it gives outputs other than the first";
  }
  for (const Condition& condition : op.conditions) {
    if (condition.fails(site)) return condition.reason;
  }
  return "";
}

std::optional<Unary> asUnary(const Node& node, const Constants& constants) {
  if (node.op->activation == nullptr) return std::nullopt;
  Unary unary;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kAbsent) continue;
    const bool isOperand = i < node.op->firstSetting;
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
