// What the compiler knows of a model's values, for any input.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "graph/shapes.h"

namespace graft::compiler {

using NodeSet = std::unordered_set<const graph::Node*>;
using ValueSet = std::unordered_set<const graph::Value*>;

class ValueInfo {
 public:
  /// `example` has the types and ranks that inference does not find. The graph must be sorted.
  ValueInfo(const graph::Model& model, graph::ShapeTable example);

  const graph::Model& model() const { return model_; }
  /// Unknown for what is no tensor.
  ElementType type(const graph::Value& value) const;
  bool isTensor(const graph::Value& value) const;
  /// -1 if it is unknown.
  int64_t rank(const graph::Value& value) const;
  /// With kDynamic for each size that may vary.
  std::optional<Shape> shape(const graph::Value& value) const;
  /// At one set of input shapes.
  const graph::ShapeTable& example() const { return example_; }
  /// Of its numbers at those shapes; -1 if that is not known.
  int64_t usualCount(const graph::Value& value) const;

  /// Whether every run gives the inputs the same shapes, and no input's contents decide a shape.
  bool hasFixedInputs() const { return fixedInputs_; }
  /// The same but for the first axes.
  bool hasFixedSizes() const { return fixedSizes_; }

  /// Whether it is computed from constants alone.
  bool isConstant(const graph::Value& value) const { return constants_.contains(&value); }
  /// Whether it is computed from constants and shapes alone.
  bool isFromShapes(const graph::Value& value) const { return !varying_.contains(&value); }
  /// Whether a node takes it, or a short vector computed from it, as sizes or bounds. TensorRT
  /// needs a range for the contents of such a value.
  bool isShapeTensor(const graph::Value& value) const { return shapeTensors_.contains(&value); }
  /// Whether its shape, or as a shape tensor its contents, depend on the data, as after NonZero. No
  /// range of input shapes bounds those.
  bool isUnbounded(const graph::Value& value) const;

 private:
  void addDeclared(const graph::Graph& graph);
  void followForward(const graph::Graph& graph);
  void followBack(const graph::Graph& graph);
  void markFloatsBehindSizes(const graph::Graph& graph);
  bool sizesByData(const graph::Node& node) const;

  const graph::Model& model_;
  graph::ShapeTable inferred_;
  graph::ShapeTable example_;
  std::unordered_map<const graph::Value*, graph::ShapeTable::Entry> declared_;
  ValueSet constants_, varying_, fromData_, dataSized_, shapeTensors_;
  bool fixedInputs_ = true;
  bool fixedSizes_ = true;
};

}  // namespace graft::compiler
