#include "paddle/emit/inference.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <deque>

#include "graph/shapes.h"
#include "graph/tensor_proto.h"
#include "support/error.h"

namespace graft::paddle {
namespace {

// ONNX's inference multiplies sizes without a check.
constexpr double kMaxElements = 0x1p48;

void addSize(onnx::TensorShapeProto& shape, int64_t size) {
  auto* dim = shape.add_dim();
  if (size >= 0) dim->set_dim_value(size);
  if (size < kDynamic) dim->set_dim_param(std::to_string(size));
}

class Context final : public onnx::InferenceContext {
 public:
  Context(const SymbolicValues& inputs, std::span<const graph::Attribute> attributes,
          size_t outputs)
      : inputs_(inputs), attributes_(attributes), types_(inputs.size()), outputs_(outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      auto* tensor = types_[i].mutable_tensor_type();
      tensor->set_elem_type(static_cast<int32_t>(inputs[i].type()));
      if (!inputs[i].info().shape) continue;
      onnx::TensorShapeProto& shape = *tensor->mutable_shape();
      for (const int64_t size : inputs[i].shape()) addSize(shape, size);
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found =
        std::ranges::find_if(attributes_, [&](const auto& known) { return known.name() == name; });
    return found == attributes_.end() ? nullptr : &*found;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return inputs_.at(index) ? &types_[index] : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    constexpr int64_t kLongest = 1 << 12;
    const Tensor* tensor = inputs_.at(index) ? inputs_[index].constant() : nullptr;
    if (tensor == nullptr || tensor->size() > kLongest) return nullptr;
    return &data_.emplace_back(graph::protoFrom(*tensor));
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t index) const override {
    const auto elements = inputs_.at(index) ? inputs_[index].elements() : std::nullopt;
    if (!elements) return nullptr;
    onnx::TensorShapeProto& contents = contents_.emplace_back();
    for (const SymbolicValue& element : *elements) {
      if (const auto value = element.integer()) {
        contents.add_dim()->set_dim_value(*value);
      } else {
        addSize(contents, element.asSize());
      }
    }
    return &contents;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string&) override {
    return nullptr;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override { return nullptr; }

 private:
  const SymbolicValues& inputs_;
  std::span<const graph::Attribute> attributes_;
  std::vector<onnx::TypeProto> types_;
  std::vector<onnx::TypeProto> outputs_;
  mutable std::deque<onnx::TensorProto> data_;
  mutable std::deque<onnx::TensorShapeProto> contents_;
};

SymbolicValue::Info factsFrom(const onnx::TypeProto& type) {
  SymbolicValue::Info info{.type = static_cast<ElementType>(type.tensor_type().elem_type())};
  if (!type.tensor_type().has_shape()) return info;
  Shape& shape = info.shape.emplace();
  double elements = 1;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() < 0) throw badInput("a size would be negative");
    shape.push_back(dim.has_dim_value()   ? dim.dim_value()
                    : dim.has_dim_param() ? std::stoll(std::string(dim.dim_param()))
                                          : kDynamic);
    elements *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
  }
  if (elements > kMaxElements) throw badInput("no tensor can have the shape {}", describe(shape));
  return info;
}

// Without the "[ShapeInferenceError] " in front.
std::string_view causeOf(const std::exception& error) {
  const std::string_view text = error.what();
  return text.starts_with('[') ? text.substr(text.find(']') + 2) : text;
}

}  // namespace

std::vector<SymbolicValue::Info> inferOutputs(const std::string& op, int64_t opset,
                                              const SymbolicValues& inputs,
                                              std::span<const graph::Attribute> attributes,
                                              size_t outputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op, static_cast<int>(opset));
  if (schema == nullptr) schema = onnx::OpSchemaRegistry::Schema(op);
  if (std::ssize(inputs) < schema->min_input() || std::ssize(inputs) > schema->max_input()) {
    throw badInput("it has {} operands", inputs.size());
  }
  Context context(inputs, attributes, outputs);
  try {
    // Ops that are defined as functions have no inference of their own.
    if (schema->has_type_and_shape_inference_function()) {
      schema->GetTypeAndShapeInferenceFunction()(context);
    }
    schema->CheckInputOutputType(context);
  } catch (const std::exception& error) {
    throw badInput("its operands do not fit ONNX's {}: {}", op, causeOf(error));
  }
  std::vector<SymbolicValue::Info> info;
  info.reserve(outputs);
  for (size_t i = 0; i < outputs; ++i) info.push_back(factsFrom(*context.getOutputType(i)));
  return info;
}

}  // namespace graft::paddle
