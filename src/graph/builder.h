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

  /// Adds a node with one output, and returns that.
  Value* op(std::string type, std::vector<Value*> inputs, std::vector<Attribute> attributes = {});

  Value* constant(const Tensor& tensor) { return &rewriter_.addConstant(tensor); }
  /// A vector of int64.
  Value* ints(const std::vector<int64_t>& values);
  Value* intScalar(int64_t value) { return constant(Tensor::of<int64_t>({}, {value})); }
  Value* floatScalar(float value) { return constant(Tensor::of<float>({}, {value})); }

  Value* cast(Value* value, ElementType type);
  Value* concat(std::vector<Value*> values, int64_t axis);
  Value* reshape(Value* value, const Shape& shape) { return op("Reshape", {value, ints(shape)}); }
  Value* slice(Value* value, int64_t axis, int64_t begin, int64_t end);
  Value* transpose(Value* value, const std::vector<int64_t>& order);
  Value* unsqueeze(Value* value, int64_t axis);
  Value* gatherElements(Value* data, Value* indices, int64_t axis);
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
