// What can be known of types and shapes without running the model.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/model.h"

namespace graft::graph {

/// Shapes for the inputs of a model, by name.
using InputShapes = std::map<std::string, Shape>;

/// The types of a model's values, by name, so a table outlives edits of other values.
class ShapeTable {
 public:
  struct Entry {
    ElementType type = ElementType::kUnknown;
    std::optional<Shape> shape;
    bool isTensor = true;
    /// Set if the shape comes from running the model. `inferred` is then what was known before.
    bool measured = false;
    std::optional<Shape> inferred;
  };

  Entry& operator[](const std::string& name) { return entries_[name]; }
  /// An entry that knows nothing if the value is not in the table.
  const Entry& at(const Value& value) const;
  /// Null unless every dimension is known.
  const Shape* find(const Value& value) const;
  /// Throws unless every dimension is known.
  const Shape& of(const Value& value) const;

 private:
  std::unordered_map<std::string, Entry> entries_;
};

/// Runs ONNX's shape inference from the inputs alone; other declared shapes are often stale.
/// `inputs` overrides declared input shapes. The graph must be sorted.
ShapeTable inferShapes(const Model& model, const InputShapes& inputs = {});

/// A tensor type with these dimensions; kDynamic ones are left without size or symbol.
onnx::TypeProto tensorType(ElementType type, const Shape& shape);

}  // namespace graft::graph
