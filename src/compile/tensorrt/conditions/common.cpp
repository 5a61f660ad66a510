#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler {
namespace conditions {

std::string textOf(const Node& node, const char* key, const char* fallback) {
  const onnx::AttributeProto* found = node.attribute(key);
  return found == nullptr ? fallback : std::string(found->s());
}

Ints intsOf(const Node& node, const char* key) {
  const onnx::AttributeProto* found = node.attribute(key);
  return found == nullptr ? Ints{} : Ints(found->ints().begin(), found->ints().end());
}

std::optional<std::vector<float>> floatsOf(const Node& node, size_t input) {
  const Value* value = node.optionalInput(input);
  const std::optional<Tensor> stored = value == nullptr ? std::nullopt : value->view();
  if (!stored) return std::nullopt;
  const Tensor wide = stored->cast(kFloat);
  const auto numbers = wide.values<const float>();
  return std::vector(numbers.begin(), numbers.end());
}

bool hasFixedShape(const Value& value, const ValueInfo& info) {
  return isStatic(info.shape(value).value_or(Shape{kDynamic})) ||
         (info.hasFixedInputs() && !info.isUnbounded(value) &&
          info.example().find(value) != nullptr);
}

bool isNonZero(const Value* value) {
  const std::optional<Tensor> tensor = value == nullptr ? std::nullopt : value->view();
  return value != nullptr && (!tensor || std::ranges::any_of(tensor->bytes(), [](std::byte b) {
           return b != std::byte{0};
         }));
}

Test differs(const char* key, int64_t usual) {
  return [=](const Node& node, const ValueInfo&) { return node.intAttribute(key, usual) != usual; };
}

Test textDiffers(const char* key, const char* usual) {
  return [=](const Node& node, const ValueInfo&) { return textOf(node, key, usual) != usual; };
}

Test rankOutside(int64_t min, int64_t max) {
  return [=](const Node& node, const ValueInfo& info) {
    const int64_t rank = node.optionalInput(0) == nullptr ? -1 : info.rank(node.input(0));
    return rank >= 0 && (rank < min || rank > max);
  };
}

Test hasType(ElementType type) {
  return [=](const Node& node, const ValueInfo& info) { return info.type(node.input(0)) == type; };
}

Test notStored(size_t input) {
  return [=](const Node& node, const ValueInfo&) {
    return node.optionalInput(input) != nullptr && !node.input(input).isConstant();
  };
}

Test notFolded(size_t input) {
  return [=](const Node& node, const ValueInfo& info) {
    return node.optionalInput(input) != nullptr && !info.isConstant(node.input(input));
  };
}

Rewrite asFunction() {
  return {"The ops by which ONNX defines it", [](const Edit& edit) {
            return expandFunction(edit,
                                  [](std::string_view op) { return tensorRtOps().contains(op); });
          }};
}

}  // namespace conditions

const std::vector<Condition>& tensorRtConditions() {
  using namespace conditions;
  static const Table kAll = [] {
    Table table;
    for (const auto add : {addOperands, addWindows, addSampling, addLayout, addArithmetic,
                           addSelection, addLayers, addLoops}) {
      add(table);
    }
    return table;
  }();
  return kAll;
}

}  // namespace graft::compiler
