// ONNX's version converter lacks most steps down from opset 18 and later.
#include "compile/tensorrt/older_opset.h"

#include <onnx/defs/schema.h>

#include <cctype>

#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Value;

const onnx::OpSchema* schemaIn(const Node& node, int64_t opset) {
  return node.isStandard() ? onnx::OpSchemaRegistry::Schema(node.op(), static_cast<int>(opset))
                           : nullptr;
}

bool saysTheDefault(const graph::Attribute& given, const onnx::OpSchema& schema) {
  if (given.name() == "dilations") {
    return std::ranges::all_of(given.ints(), [](int64_t step) { return step == 1; });
  }
  const auto found = schema.attributes().find(std::string(given.name()));
  if (found == schema.attributes().end()) return false;
  const graph::Attribute& usual = found->second.default_value;
  return (usual.has_i() && given.i() == usual.i()) || (usual.has_s() && given.s() == usual.s());
}

bool hasAttributesOf(const Node& node, const onnx::OpSchema& own, const onnx::OpSchema& older) {
  return std::ranges::all_of(node.attributes(), [&](const graph::Attribute& given) {
    return older.attributes().contains(std::string(given.name())) || saysTheDefault(given, own);
  });
}

bool takesTypes(std::span<Value* const> values,
                const std::vector<onnx::OpSchema::FormalParameter>& formal, const ValueInfo& info) {
  for (size_t i = 0; i < values.size() && !formal.empty(); ++i) {
    const ElementType type = values[i] == nullptr ? ElementType::kUnknown : info.type(*values[i]);
    if (type == ElementType::kUnknown) continue;
    std::string name =
        fmt::format("tensor({})", onnx::TensorProto::DataType_Name(static_cast<int>(type)));
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    const auto isIt = [&](onnx::DataType allowed) { return *allowed == name; };
    if (std::ranges::none_of(formal[std::min(i, formal.size() - 1)].GetTypes(), isIt)) return false;
  }
  return true;
}

bool takesAxesAsAttribute(const Node& node, int64_t opset) {
  return opset < 18 && node.has(graph::Trait::kReduces) && !node.is("ReduceSum");
}

// The opset that brought the node's meaning, where its attributes and inputs do not tell.
int64_t opsetOfMeaning(const Node& node, const ValueInfo& info) {
  using conditions::textOf;
  if (node.is("GroupNormalization") && info.model().opset() >= 21) return 21;
  if (node.is("DFT") || (node.is("GridSample") && info.rank(node.input(0)) != 4)) return 20;
  if (textOf(node, "mode") == "wrap" ||
      textOf(node, "coordinate_transformation_mode") == "half_pixel_symmetric") {
    return 19;
  }
  return textOf(node, "reduction") == "max" || textOf(node, "reduction") == "min" ? 18 : 0;
}

bool canLower(const Node& node, const ValueInfo& info, int64_t opset) {
  const onnx::OpSchema* own = schemaIn(node, info.model().opset());
  const onnx::OpSchema* older = schemaIn(node, opset);
  if (own == older) return true;
  if (own == nullptr || older == nullptr || opsetOfMeaning(node, info) > opset) return false;
  auto inputs = node.inputs();
  if (takesAxesAsAttribute(node, opset)) {
    const bool hasAxes = node.optionalInput(1) != nullptr;
    const auto axes = hasAxes ? node.ints("", 1) : std::vector<int64_t>();
    if (!axes || (axes->empty() && node.intAttribute("noop_with_empty_axes", 0) != 0)) return false;
    inputs = inputs.first(1);
  } else if (!hasAttributesOf(node, *own, *older)) {
    return false;
  }
  return std::ssize(inputs) <= older->max_input() && takesTypes(inputs, older->inputs(), info) &&
         takesTypes(node.outputs(), older->outputs(), info);
}

void lowerNode(const Edit& edit, int64_t opset) {
  const Node& node = edit.node;
  const onnx::OpSchema* older = schemaIn(node, opset);
  if (older == schemaIn(node, edit.info.model().opset())) return;
  if (takesAxesAsAttribute(node, opset)) {
    const std::vector<int64_t> axes = node.ints("", 1).value_or(std::vector<int64_t>());
    if (!axes.empty()) edit.set(graph::intsAttribute("axes", axes));
    edit.keepInputs(1);
  }
  if (const std::string mode = conditions::textOf(node, "mode");
      node.is("GridSample") && (mode == "linear" || mode == "cubic")) {
    edit.set(graph::stringAttribute("mode", "bi" + mode));
  }
  for (const graph::Attribute& given : node.attributes()) {
    if (!older->attributes().contains(std::string(given.name()))) edit.remove(given.name());
  }
}

}  // namespace

bool hasFormOf(const Node& node, const graph::Model& model, int64_t opset) {
  const onnx::OpSchema* older = model.opset() > opset ? schemaIn(node, opset) : nullptr;
  return older == nullptr || (std::ssize(node.inputs()) <= older->max_input() &&
                              hasAttributesOf(node, *schemaIn(node, model.opset()), *older));
}

bool isNewerThan(const Node& node, int64_t opset) {
  return node.isStandard() && schemaIn(node, opset) == nullptr &&
         onnx::OpSchemaRegistry::Schema(node.op()) != nullptr;
}

bool lowerOpset(graph::Model& model, const ValueInfo& info, int64_t opset) {
  if (model.graph().findNode([&](const Node& node) { return !canLower(node, info, opset); })) {
    return false;
  }
  graph::Rewriter rewriter(model, "");
  graph::Builder build(rewriter);
  model.graph().forEachNode([&](Node& node) { lowerNode({build, node, info}, opset); });
  rewriter.finish();
  onnx::ModelProto proto = model.release();
  for (auto& entry : *proto.mutable_opset_import()) {
    if (entry.domain().empty() || entry.domain() == "ai.onnx") entry.set_version(opset);
  }
  model = graph::Model(std::move(proto));
  return true;
}

}  // namespace graft::compiler
