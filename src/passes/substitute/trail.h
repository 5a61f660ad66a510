// Follows elements back through the nodes that only move them.
#pragma once

#include <optional>
#include <vector>

#include "graph/shapes.h"

namespace graft::passes {

/// The way back from a value through Reshape, Transpose, Split, Slice and the like.
class Trail {
 public:
  /// A Slice may begin at a run-time value if that is where the one in `before` ends.
  Trail(graph::Value& last, const graph::ShapeTable& shapes, const Trail* before);

  /// From the last value back.
  const std::vector<graph::Value*>& values() const { return values_; }
  /// Where an element of the last value lies in values()[depth]. Both count row-major.
  int64_t trace(int64_t element, size_t depth) const;

 private:
  /// A step through a node whose result has the shape `shape`.
  struct Step {
    Shape shape;
    /// In the input, for each axis of the result.
    std::vector<int64_t> strides;
    int64_t offset = 0;
  };

  std::optional<Step> stepBack(const graph::Value& value, const graph::ShapeTable& shapes,
                               const Trail* before);
  std::optional<Step> throughSlice(const graph::Node& node, Step step, const Shape& from,
                                   const Trail* before);

  std::vector<graph::Value*> values_;
  std::vector<Step> steps_;
  const graph::Value* sliceEnd_ = nullptr;
  int64_t sliceEndsAt_ = 0;
};

}  // namespace graft::passes
