// A node of deformable convolution, in the terms of the standard op whatever its own are.
#pragma once

#include <array>

#include "passes/substitute/rule.h"

namespace graft::passes {

struct DeformNode {
  /// Where X, W, the offsets, the bias and the mask stand among the inputs.
  std::array<size_t, 5> places;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  /// Top, left, bottom, right.
  std::vector<int64_t> pads;
  int64_t groups;
  int64_t offsetGroups;

  explicit DeformNode(const NodeContext& context);

  /// Empty if it is a convolution in two dimensions.
  std::string fault() const;
  /// As float32, in the standard order. Those that are omitted are null.
  Values inputs(graph::Builder& build, const NodeContext& context) const;
  std::vector<graph::Attribute> attributes() const;
};

}  // namespace graft::passes
