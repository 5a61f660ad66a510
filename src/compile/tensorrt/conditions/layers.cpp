// Conditions on normalisation, attention and quantisation.
#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

bool hasAttentionExtras(const Node& node, const ValueInfo& info) {
  return node.optionalInput(4) != nullptr || node.optionalInput(6) != nullptr ||
         node.floatAttribute("softcap", 0) != 0 || rankOutside(4, 4)(node, info);
}

void addQuantisation(Table& table) {
  table.push_back({"zero-point",
                   {"DequantizeLinear", "QuantizeLinear"},
                   {},
                   {"TensorRT quantises to int8, with a zero point of 0",
                    "quantise it anew with graft convert --int8"},
                   [](const Node& node, const ValueInfo& info) {
                     const Value& integers =
                         node.is("QuantizeLinear") ? node.output() : node.input(0);
                     return isNonZero(node.optionalInput(2)) || info.type(integers) == kUint8 ||
                            (node.is("QuantizeLinear") && info.type(integers) != kInt8);
                   }});
  table.push_back({"scale-sign",
                   {"DequantizeLinear", "QuantizeLinear"},
                   {},
                   {"TensorRT needs scales above 0"},
                   [](const Node& node, const ValueInfo&) {
                     return std::ranges::any_of(floatsOf(node, 1).value_or(std::vector<float>()),
                                                [](float scale) { return !(scale > 0); });
                   }});
}

}  // namespace

void addLayers(Table& table) {
  table.push_back(
      {"dropout-training",
       {"Dropout"},
       {},
       {"it may be in training mode", "export the model in eval mode"},
       [](const Node& node, const ValueInfo&) { return isNonZero(node.optionalInput(2)); }});
  table.push_back({"batch-norm-training",
                   {"BatchNormalization"},
                   {},
                   {"it is in training mode", "export the model in eval mode"},
                   differs("training_mode", 0)});
  table.push_back({"instance-norm-plugin",
                   {"InstanceNormalization"},
                   {8, 8},
                   {"TensorRT 8.6 needs 3 to 5 axes for it, and its scale and bias stored in the "
                    "model",
                    "--target tensorrt-10"},
                   [](const Node& node, const ValueInfo& info) {
                     return rankOutside(3, 5)(node, info) || notStored(1)(node, info) ||
                            notStored(2)(node, info);
                   }});
  table.push_back({"group-norm-scales",
                   {"GroupNormalization"},
                   {8, 10},
                   {"it has the scales of opset 21, which TensorRT reads from 10.9 on",
                    "use InstanceNormalization"},
                   [](const Node&, const ValueInfo& info) { return info.model().opset() >= 21; },
                   asFunction()});
  table.push_back(
      {"attention-extras",
       {"Attention"},
       {},
       {"TensorRT's attention takes tensors of 4 axes, and no past, lengths or softcap"},
       hasAttentionExtras,
       asFunction()});
  table.push_back({"attention-type",
                   {"Attention"},
                   {},
                   {"TensorRT's attention must fit a fused kernel, and none is for float32"},
                   hasType(kFloat),
                   asFunction()});
  addQuantisation(table);
}

}  // namespace graft::compiler::conditions
