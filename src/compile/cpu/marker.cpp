#include "compile/cpu/marker.h"

#include <algorithm>
#include <ranges>

#include "engine/cpu/ops/op.h"
#include "engine/cpu/plan/view.h"

namespace graft::compiler {
namespace {

namespace cpu = engine::cpu;

std::string typeInEngine(const graph::Node& node) {
  return node.isStandard() ? node.op() : node.domain() + "." + node.op();
}

// Without its tensors, which no condition reads.
cpu::Node outlineOf(const graph::Node& node, int64_t opset) {
  cpu::Node outline{.type = typeInEngine(node), .opset = opset};
  for (const graph::Value* value : node.inputs()) {
    outline.inputs.push_back(value == nullptr ? cpu::kAbsent : 0);
  }
  for (const graph::Value* value : node.outputs()) {
    outline.outputs.push_back(value == nullptr ? cpu::kAbsent : 0);
  }
  for (const onnx::AttributeProto& given : node.attributes()) {
    cpu::Attribute& attribute = outline.attributes[given.name()];
    attribute = {{given.ints().begin(), given.ints().end()},
                 {given.floats().begin(), given.floats().end()},
                 given.s()};
    for (const std::string& text : given.strings()) attribute.text += text + " ";
    if (given.has_i()) attribute.ints.push_back(given.i());
    if (given.has_f()) attribute.floats.push_back(given.f());
  }
  return outline;
}

cpu::Operand operandFor(const graph::Value& value, const ValueInfo& info, const ValueSet& held) {
  cpu::Operand operand{.type = info.type(value)};
  if (isSetting(value, info)) operand.known = cpu::Known::kWithShapes;
  if (held.contains(&value)) operand.known = cpu::Known::kAlways;
  const Shape* fixed = info.isConstant(value) ? info.example().find(value) : nullptr;
  operand.dims = cpu::Dims(
      fixed != nullptr ? *fixed : info.shape(value).value_or(Shape(info.rank(value), kDynamic)));
  return operand;
}

Refusal checkResults(const graph::Node& node, const cpu::NodeContext& context,
                     const ValueInfo& info) {
  const bool folded = std::ranges::all_of(
      context.inputs, [&](const auto& one) { return context.isConstant(one.first); });
  for (const graph::Value* output : node.outputs()) {
    if (output == nullptr) continue;
    if (!cpu::isSupported(info.type(*output))) return {cpu::kOtherType};
    if (!cpu::isEvaluated(context) && (info.isConstant(*output) || isSetting(*output, info))) {
      return {"it computes a shape or a constant from a tensor that the engine gets only in a run"};
    }
    const int64_t count = info.usualCount(*output);
    if (folded && !node.is("Constant") && (count < 0 || count > cpu::kMaxComputed)) {
      return {"it makes a constant of more than 2^26 elements"};
    }
  }
  return {};
}

}  // namespace

bool isLayer(const graph::Node* node) {
  return (node->has(graph::Trait::kConvolution | graph::Trait::kMatrixProduct) &&
          !node->is("Einsum")) ||
         node->isAnyOf({"Attention", "GRU", "LSTM"});
}

bool isSetting(const graph::Value& value, const ValueInfo& info) {
  constexpr int64_t kMaxNumbers = 64;
  const int64_t count = info.usualCount(value);
  return info.isFromShapes(value) && info.type(value) != ElementType::kHalf &&
         (!info.isConstant(value) || (count >= 0 && count <= kMaxNumbers));
}

Refusal markForCpu(const graph::Node& node, const ValueInfo& info, const ValueSet& held) {
  if (!cpu::opTable().contains(typeInEngine(node))) {
    return {node.isStandard() ? cpu::refusalOf({{node.op()}}) : "it is not a standard op"};
  }
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const graph::Value* value : values) {
      // A kernel may take one axis more.
      if (value != nullptr &&
          (info.rank(*value) < 0 || info.rank(*value) > cpu::Dims::kMaxAxes - 1)) {
        return {"a tensor of it has more than 7 axes, or an unknown number",
                "give inputs that the model runs on with --sample"};
      }
    }
  }
  const cpu::Node outline = outlineOf(node, info.model().opset());
  cpu::NodeContext context{outline};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.inputs()[i] != nullptr) context.inputs[i] = operandFor(*node.inputs()[i], info, held);
  }
  if (std::string reason = cpu::refusalOf(context); !reason.empty()) return {std::move(reason)};
  return checkResults(node, context, info);
}

ValueSet packedWeights(const ValueInfo& info) {
  ValueSet weights;
  const auto fromLayer = [](const graph::Value* value) {
    return value->producer() != nullptr && isLayer(value->producer());
  };
  const auto packed = [&](const graph::Value* value) { return weights.contains(value); };
  const std::vector<graph::Node*> nodes = info.model().graph().nodes();
  for (const graph::Node* node : nodes | std::views::reverse) {
    const std::vector<graph::Value*> inputs = node->dependencies();
    if (isLayer(node) || node->is("BatchNormalization") ||
        std::ranges::any_of(node->outputs(), packed) ||
        (node->isAnyOf({"Add", "Mul"}) && std::ranges::any_of(inputs, fromLayer))) {
      std::ranges::copy_if(inputs, std::inserter(weights, weights.end()),
                           [&](const graph::Value* input) { return info.isConstant(*input); });
    }
  }
  return weights;
}

bool gainsFromBf16(const graph::Node& node, const ValueInfo& info) {
  if (node.isAnyOf({"Attention", "GRU", "LSTM"})) return true;
  if (!node.isAnyOf({"Conv", "Gemm", "MatMul"}) || node.intAttribute("group", 1) != 1) return false;
  const auto isDequantised = [](const graph::Value* operand) {
    return operand->producer() != nullptr && operand->producer()->is("DequantizeLinear");
  };
  if (isDequantised(&node.input(0)) && isDequantised(&node.input(1))) return false;  // it is int8
  const Shape* weights = info.example().find(node.input(1));
  if (weights == nullptr || weights->size() < 2) return false;
  if (node.is("MatMul")) return weights->end()[-2] >= 16 && weights->back() >= 24;
  const int64_t inputs = (*weights)[node.is("Conv") || node.intAttribute("transB", 0) != 0 ? 1 : 0];
  return inputs >= 16 && elementCount(*weights) >= 24 * inputs;
}

bool gainsFromWinograd(const graph::Node& node, const Shape& weights) {
  return weights.size() == 4 && weights[2] == 3 && weights[3] == 3 &&
         node.ints("strides", SIZE_MAX).value_or(Shape{1, 1}) == Shape{1, 1};
}

}  // namespace graft::compiler
