// Conditions on how a node gives its inputs, outputs and attributes, whatever it computes.
#include <onnx/defs/schema.h>

#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

// The attributes whose default in the parser is not ONNX's.
std::vector<const char*> otherDefaults(const Node& node) {
  if (node.is("Selu")) return {"alpha", "gamma"};
  return {node.is("Trilu") ? "upper" : "sampling_ratio"};
}

bool leavesOutADefault(const Node& node, const ValueInfo&) {
  return std::ranges::any_of(otherDefaults(node),
                             [&](const char* name) { return node.attribute(name) == nullptr; });
}

bool writeDefaults(const Edit& edit) {
  const onnx::OpSchema& schema = *onnx::OpSchemaRegistry::Schema(edit.node.op());
  for (const char* name : otherDefaults(edit.node)) {
    if (edit.node.attribute(name) == nullptr) edit.set(schema.attributes().at(name).default_value);
  }
  return true;
}

bool endsInAnOmission(const Node& node, const ValueInfo&) {
  return !node.inputs().empty() && node.inputs().back() == nullptr;
}

bool dropOmissions(const Edit& edit) {
  while (endsInAnOmission(edit.node, edit.info)) edit.keepInputs(edit.node.inputs().size() - 1);
  return true;
}

bool hasMoreOutputs(const Node& node, const ValueInfo&) {
  return std::ranges::any_of(node.outputs().subspan(1),
                             [](const Value* value) { return value != nullptr; });
}

bool dropUnusedOutputs(const Edit& edit) {
  // Several outputs put an old BatchNormalization into training mode.
  return !edit.node.is("BatchNormalization") &&
         std::ranges::all_of(edit.node.outputs().subspan(1),
                             [](const Value* value) {
                               return value == nullptr ||
                                      (!value->isOutput() && value->uses().empty());
                             }) &&
         edit.replaceWith(edit.copy(edit.inputs(), 1));
}

bool hasWideInteger(const Node& node, const ValueInfo&) {
  return std::ranges::any_of(node.inputs(), [](const Value* input) {
    const std::optional<Tensor> stored = input == nullptr ? std::nullopt : input->view();
    return stored && stored->type() == kInt64 &&
           std::ranges::any_of(stored->values<const int64_t>(),
                               [](int64_t number) { return !std::in_range<int32_t>(number); });
  });
}

void addStored(Table& table) {
  const Refusal stored{"TensorRT needs its axes stored in the model", kMakeConstant};
  table.push_back({"reduce-axes",
                   {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                    "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
                   {},
                   stored,
                   notStored(1)});
  table.push_back(
      {"axes-stored", {"CumSum", "Squeeze", "Unsqueeze"}, {8, 10}, stored, notStored(1)});
  table.push_back({"axes-folded",
                   {"CumSum", "Squeeze", "Unsqueeze"},
                   {11},
                   {"TensorRT needs its axes at build time", kMakeConstant},
                   notFolded(1)});
  table.push_back({"range-axes", {"Pad", "Slice"}, {8, 10}, stored, notStored(3)});
  table.push_back({"one-hot-depth",
                   {"OneHot"},
                   {},
                   {"TensorRT needs its depth at build time", kMakeConstant},
                   notFolded(1)});
  table.push_back({"stft-operands",
                   {"STFT"},
                   {},
                   {"TensorRT needs a real signal, and its step, window and length stored in the "
                    "model",
                    kMakeConstant},
                   [](const Node& node, const ValueInfo& info) {
                     const Shape* signal = info.example().find(node.input(0));
                     return notStored(1)(node, info) || notStored(2)(node, info) ||
                            notStored(3)(node, info) ||
                            (signal != nullptr && signal->size() == 3 && signal->back() != 1);
                   }});
}

}  // namespace

void addOperands(Table& table) {
  table.push_back({"other-default",
                   {"RoiAlign", "Selu", "Trilu"},
                   {},
                   {"TensorRT has another default for an attribute that it leaves out"},
                   leavesOutADefault,
                   {"The attribute is written out", writeDefaults},
                   kMisread});
  table.push_back({"omitted-input",
                   {"Conv", "DeformConv", "DequantizeLinear", "Dropout", "Gemm", "QuantizeLinear",
                    "RotaryEmbedding", "Slice", "Split", "Squeeze", "Trilu"},
                   {},
                   {"TensorRT takes the empty name at the end of its inputs for a tensor"},
                   endsInAnOmission,
                   {"That name is dropped", dropOmissions}});
  table.push_back({"more-outputs",
                   {"Attention", "BatchNormalization", "LayerNormalization", "MaxPool"},
                   {},
                   {"TensorRT gives only its first output", "export it without the others"},
                   hasMoreOutputs,
                   {"Unused ones are dropped", dropUnusedOutputs}});
  table.push_back(
      {"wide-integer",
       {"Add", "Div", "Equal", "Gather", "Mod", "Mul", "Sub", "Where"},
       {8, 8},
       {"TensorRT 8.6 would cut one of its constants to 32 bits", "--target tensorrt-10"},
       hasWideInteger,
       {},
       kMisread});
  addStored(table);
}

}  // namespace graft::compiler::conditions
