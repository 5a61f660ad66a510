// A float model as the quantiser sees it: its layers, and the tensors that they read.
#pragma once

#include <map>
#include <set>

#include "passes/measure.h"

namespace graft::precision {

/// A tensor, with its axis of channels: 1, or -1 for a matrix product.
struct Activation {
  std::string name;
  int64_t axis = 1;
  auto operator<=>(const Activation&) const = default;
};

struct WeightedLayer {
  /// Its output, which names it; and a phrase for reports.
  std::string output;
  std::string description;
  Activation input;
  double flops;
  int64_t outputs, groups, inputsPerGroup, taps;
  /// The weights are a matrix [inputs, outputs], not [outputs, inputs, taps].
  bool outputsLast;
};

/// Some channels of a tensor.
struct ChannelRange {
  std::string name;
  int64_t first;
  int64_t count;
};

struct Network {
  /// With `carries`, 8-bit tensors go through the nodes that only select elements. The model must
  /// outlive it.
  Network(const graph::Model& graph, const passes::MeasuredShapes& measurement, bool carries);

  /// With these layers in int8: the tensors that are 8-bit.
  std::set<Activation> quantised(std::span<const size_t> chosen) const;
  /// Whether the node adds two feature maps.
  bool isResidual(const graph::Node& node) const;
  bool isCarried(const Activation& tensor) const {
    return tensor.axis == 1 && carried.contains(tensor.name);
  }
  /// The outputs of the layers that no other follows.
  std::vector<std::string> lastOutputs() const;

  const graph::Model& model;
  const graph::ShapeTable& shapes;
  std::vector<WeightedLayer> layers;
  /// For an output of Concat, Split, Slice, MaxPool or Resize: where its channels are from.
  std::map<std::string, std::vector<ChannelRange>> carried;
};

}  // namespace graft::precision
