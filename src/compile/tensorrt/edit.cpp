#include "compile/tensorrt/edit.h"

#include <onnx/defs/schema.h>

#include <algorithm>

namespace graft::compiler {
namespace {

using graph::Value;

std::optional<onnx::FunctionProto> bodyOf(const Edit& edit, const onnx::OpSchema& schema) {
  const auto opset = static_cast<int>(edit.info.model().opset());
  if (!schema.HasContextDependentFunction()) {
    const onnx::FunctionProto* body = schema.HasFunction() ? schema.GetFunction(opset) : nullptr;
    return body == nullptr ? std::nullopt : std::optional(*body);
  }
  onnx::NodeProto call;
  std::vector<onnx::TypeProto> types;
  for (const Value* input : edit.node.inputs()) {
    call.add_input(input == nullptr ? "" : input->name());
    types.emplace_back();
    if (input == nullptr) continue;
    const ElementType type = edit.info.type(*input);
    const int64_t rank = edit.info.rank(*input);
    if (type == ElementType::kUnknown || rank < 0) return std::nullopt;
    types.back() = graph::tensorType(type, edit.info.shape(*input).value_or(Shape(rank, kDynamic)));
  }
  for (const Value* output : edit.node.outputs()) {
    call.add_output(output == nullptr ? "" : output->name());
  }
  for (graph::Attribute& one : edit.node.attributes()) *call.add_attribute() = std::move(one);
  onnx::FunctionProto body;
  const onnx::FunctionBodyBuildContextImpl context(call, types);
  if (!schema.BuildContextDependentFunction(context, body, opset)) return std::nullopt;
  return body;
}

// Releases of ONNX and ORT differ in whether Attention caps its scores before or after the mask,
// and so in what its fourth output holds.
bool isDefinedAlike(const graph::Node& node) {
  if (!node.is("Attention")) return true;
  const bool masks = node.optionalInput(3) != nullptr || node.optionalInput(6) != nullptr ||
                     node.intAttribute("is_causal", 0) != 0;
  return (node.outputs().size() < 4 || node.outputs()[3] == nullptr) &&
         (!masks || node.floatAttribute("softcap", 0) == 0);
}

// A node of a body may refer to an attribute of the call.
std::vector<graph::Attribute> boundAttributes(const onnx::NodeProto& inner, const graph::Node& call,
                                              const onnx::OpSchema& schema) {
  std::vector<graph::Attribute> bound;
  for (const graph::Attribute& attribute : inner.attribute()) {
    const graph::Attribute* value = &attribute;
    if (const std::string& name = attribute.ref_attr_name(); !name.empty()) {
      value = call.attribute(name);
      if (value == nullptr) value = &schema.attributes().at(name).default_value;
      if (!value->has_type()) continue;
    }
    bound.push_back(*value);
    bound.back().set_name(attribute.name());
  }
  return bound;
}

}  // namespace

Value* Edit::number(float value) const {
  return build.constant(Tensor::of<float>({}, {value}).cast(type()));
}

Values Edit::copy(Values operands, size_t outputs) const {
  const graph::Node& twin = build.rewriter().add({node.op(), std::move(operands), node.attributes(),
                                                  outputs == 0 ? node.outputs().size() : outputs});
  return {twin.outputs().begin(), twin.outputs().end()};
}

bool Edit::set(graph::Attribute attribute) const {
  graph::Rewriter::setAttribute(node, std::move(attribute));
  return true;
}

bool Edit::remove(std::string_view attribute) const {
  graph::Rewriter::removeAttribute(node, attribute);
  return true;
}

bool Edit::setInput(size_t index, Value* value) const {
  build.rewriter().setInput(node, index, value);
  return true;
}

bool Edit::keepInputs(size_t count) const {
  build.rewriter().keepInputs(node, count);
  return true;
}

bool Edit::replaceWith(const Values& outputs) const {
  for (size_t i = 0; i < std::min(outputs.size(), node.outputs().size()); ++i) {
    if (node.outputs()[i] != nullptr && outputs[i] != nullptr) {
      build.rewriter().supersede(node.output(i), *outputs[i]);
    }
  }
  return true;
}

bool Edit::computeIn(ElementType from, ElementType to) const {
  Values operands = inputs();
  for (Value*& operand : operands) {
    if (operand != nullptr && info.type(*operand) == from) operand = build.cast(operand, to);
  }
  Values results = copy(std::move(operands));
  for (size_t i = 0; i < results.size() && !node.has(graph::Trait::kCompares); ++i) {
    const Value* old = node.outputs()[i];
    if (old != nullptr && info.type(*old) == from) results[i] = build.cast(results[i], from);
  }
  return replaceWith(results);
}

bool expandFunction(const Edit& edit, const std::function<bool(std::string_view)>& takes) {
  const graph::Node& node = edit.node;
  const onnx::OpSchema* schema =
      node.isStandard() && isDefinedAlike(node)
          ? onnx::OpSchemaRegistry::Schema(node.op(), static_cast<int>(edit.info.model().opset()))
          : nullptr;
  const std::optional<onnx::FunctionProto> body =
      schema == nullptr ? std::nullopt : bodyOf(edit, *schema);
  const auto isPlain = [&](const onnx::NodeProto& inner) {
    return takes(inner.op_type()) &&
           std::ranges::none_of(inner.attribute(), [](const auto& one) { return one.has_g(); });
  };
  if (!body || !std::ranges::all_of(body->node(), isPlain)) return false;

  std::unordered_map<std::string, Value*> values;  // null for what is omitted
  for (int i = 0; i < body->input_size(); ++i) values[body->input(i)] = node.optionalInput(i);
  for (const onnx::NodeProto& inner : body->node()) {
    Values operands;
    for (const std::string& name : inner.input()) operands.push_back(values[name]);
    const graph::Node& made = edit.build.rewriter().add(
        {std::string(inner.op_type()), std::move(operands), boundAttributes(inner, node, *schema),
         static_cast<size_t>(inner.output_size())});
    for (int i = 0; i < inner.output_size(); ++i) {
      if (!inner.output(i).empty()) values[inner.output(i)] = &made.output(i);
    }
  }
  Values results;
  for (const std::string& name : body->output()) results.push_back(values[name]);
  return edit.replaceWith(results);
}

}  // namespace graft::compiler
