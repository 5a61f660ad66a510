#include "graph/builder.h"

namespace graft::graph {

Value* Builder::op(std::string type, std::vector<Value*> inputs,
                   std::vector<Attribute> attributes) {
  return &rewriter_.add({std::move(type), std::move(inputs), std::move(attributes)}).output();
}

Value* Builder::ints(const std::vector<int64_t>& values) {
  return constant(Tensor::of<int64_t>({std::ssize(values)}, values));
}

Value* Builder::cast(Value* value, ElementType type) {
  return op("Cast", {value}, {intAttribute("to", static_cast<int64_t>(type))});
}

Value* Builder::concat(std::vector<Value*> values, int64_t axis) {
  if (values.size() == 1) return values[0];
  return op("Concat", std::move(values), {intAttribute("axis", axis)});
}

Value* Builder::slice(Value* value, int64_t axis, int64_t begin, int64_t end) {
  if (opset_ >= 10) return op("Slice", {value, ints({begin}), ints({end}), ints({axis})});
  return op("Slice", {value},
            {intsAttribute("starts", {begin}), intsAttribute("ends", {end}),
             intsAttribute("axes", {axis})});
}

Value* Builder::slice(Value* value, int64_t axis, Value* begin, Value* end) {
  return op("Slice", {value, begin, end, ints({axis})});
}

Value* Builder::transpose(Value* value, const std::vector<int64_t>& order) {
  return op("Transpose", {value}, {intsAttribute("perm", order)});
}

Value* Builder::unsqueeze(Value* value, int64_t axis) {
  if (opset_ >= 13) return op("Unsqueeze", {value, ints({axis})});
  return op("Unsqueeze", {value}, {intsAttribute("axes", {axis})});
}

Value* Builder::squeeze(Value* value, int64_t axis) {
  if (opset_ >= 13) return op("Squeeze", {value, ints({axis})});
  return op("Squeeze", {value}, {intsAttribute("axes", {axis})});
}

Value* Builder::reduce(const std::string& type, Value* value, const std::vector<int64_t>& axes,
                       bool keep) {
  const Attribute keepdims = intAttribute("keepdims", keep);
  if (opset_ >= (type == "ReduceSum" ? 13 : 18)) return op(type, {value, ints(axes)}, {keepdims});
  return op(type, {value}, {intsAttribute("axes", axes), keepdims});
}

std::pair<Value*, Value*> Builder::topK(Value* value, Value* count, int64_t axis) {
  const Node& top = rewriter_.add({"TopK", {value, count}, {intAttribute("axis", axis)}, 2});
  return {&top.output(0), &top.output(1)};
}

Value* Builder::gather(Value* data, Value* indices, int64_t axis) {
  return op("Gather", {data, indices}, {intAttribute("axis", axis)});
}

Value* Builder::gatherElements(Value* data, Value* indices, int64_t axis) {
  return op("GatherElements", {data, indices}, {intAttribute("axis", axis)});
}

Value* Builder::dim(Value* value, int64_t axis) {
  return op("Gather", {op("Shape", {value}), ints({axis})});
}

Value* Builder::iota(Value* count) {
  return op("Range", {intScalar(0), op("Gather", {count, intScalar(0)}), intScalar(1)});
}

Value* Builder::filled(Value* shape, float value) {
  return op("ConstantOfShape", {shape},
            {tensorAttribute("value", Tensor::of<float>({1}, {value}))});
}

}  // namespace graft::graph
