// Short ways to add standard ops, in the form that the model's opset wants.
#pragma once

#include <string>
#include <vector>

#include "graph/rewriter.h"

namespace graft::graph {

class Builder {
 public:
  explicit Builder(Rewriter& rewriter) : rewriter_(rewriter), opset_(rewriter.model().opset()) {}

  Rewriter& rewriter() const { return rewriter_; }
  int64_t opset() const { return opset_; }

  /// Adds a node with one output, and returns that.
  Value* op(std::string type, std::vector<Value*> inputs, std::vector<Attribute> attributes = {});

  Value* constant(const Tensor& tensor) { return &rewriter_.addConstant(tensor); }
  /// A vector of int64.
  Value* ints(const std::vector<int64_t>& values);
  Value* intScalar(int64_t value) { return constant(Tensor::of<int64_t>({}, {value})); }
  Value* floatScalar(float value) { return constant(Tensor::of<float>({}, {value})); }

  Value* add(Value* a, Value* b) { return op("Add", {a, b}); }
  Value* sub(Value* a, Value* b) { return op("Sub", {a, b}); }
  Value* mul(Value* a, Value* b) { return op("Mul", {a, b}); }
  Value* div(Value* a, Value* b) { return op("Div", {a, b}); }
  Value* less(Value* a, Value* b) { return op("Less", {a, b}); }
  Value* where(Value* condition, Value* a, Value* b) { return op("Where", {condition, a, b}); }
  /// The smaller of two, also for the integers that Min lacks before opset 12.
  Value* minimum(Value* a, Value* b) { return where(less(a, b), a, b); }
  /// Float32 arithmetic with a number.
  Value* plus(Value* value, float term) { return add(value, floatScalar(term)); }
  Value* times(Value* value, float factor) { return mul(value, floatScalar(factor)); }

  Value* cast(Value* value, ElementType type);
  Value* concat(std::vector<Value*> values, int64_t axis);
  Value* reshape(Value* value, const Shape& shape) { return op("Reshape", {value, ints(shape)}); }
  Value* slice(Value* value, int64_t axis, int64_t begin, int64_t end);
  /// With vectors of one int64 as its bounds. Needs opset 10.
  Value* slice(Value* value, int64_t axis, Value* begin, Value* end);
  Value* transpose(Value* value, const std::vector<int64_t>& order);
  Value* unsqueeze(Value* value, int64_t axis);
  Value* squeeze(Value* value, int64_t axis);
  Value* gather(Value* data, Value* indices, int64_t axis = 0);
  Value* gatherElements(Value* data, Value* indices, int64_t axis);
  /// `type` is one of the Reduce ops.
  Value* reduce(const std::string& type, Value* value, const std::vector<int64_t>& axes, bool keep);
  /// The `count` largest along an axis, and their indices. Needs opset 10.
  std::pair<Value*, Value*> topK(Value* value, Value* count, int64_t axis);
  /// The size of one axis, as a vector of one int64.
  Value* dim(Value* value, int64_t axis);
  /// 0, 1, ... up to the one element of `count`, as int64. Needs opset 11.
  Value* iota(Value* count);
  /// A float32 tensor of a shape that is known at run time.
  Value* filled(Value* shape, float value);

 private:
  Rewriter& rewriter_;
  int64_t opset_;
};

}  // namespace graft::graph
