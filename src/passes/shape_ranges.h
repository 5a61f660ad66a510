// The shapes that a model's inputs are meant to have, as its metadata stores them.
// docs/formats.md has the format.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace graft::graph {
class Model;
}

namespace graft::passes {

struct ShapeRange {
  /// The least, the usual and the largest.
  std::array<Shape, 3> shapes;
  /// For each of those, the elements of an input whose contents matter; otherwise empty.
  std::array<std::vector<double>, 3> values;

  /// Whether the shapes have one rank, and no size is negative, absurd or above the next one.
  bool isOrdered() const;
  /// Makes the range hold these too. Returns false, and changes nothing, for another rank or count.
  bool widen(const Shape& shape, const std::vector<double>& contents = {});
  std::array<Shape, 3> integerValues() const;
};

/// By the input's name.
using ShapeRanges = std::map<std::string, ShapeRange>;

/// Throws if the entry is damaged or of a newer version.
ShapeRanges readShapeRanges(const graph::Model& model);
void writeShapeRanges(graph::Model& model, const ShapeRanges& ranges);

}  // namespace graft::passes
