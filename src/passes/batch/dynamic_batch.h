// Makes the batch size of a model dynamic, by following the batch axis through every node.
#pragma once

#include <string>
#include <unordered_map>

#include "graph/model.h"
#include "passes/measure.h"

namespace graft::passes {

/// Where the batch lies in a tensor. That axis has outer * batch * inner entries.
struct BatchAxis {
  size_t axis = 0;
  int64_t outer = 1;
  bool operator==(const BatchAxis&) const = default;
};

/// By value name. A value that is absent is the same for every image.
using BatchAxes = std::unordered_map<std::string, BatchAxis>;

/// Afterwards each image of a batch gets the result that it would get alone. Where a node makes
/// that impossible, or the axis cannot be followed, this throws and names the node.
BatchAxes makeBatchDynamic(graph::Model& model, const Survey& survey);

}  // namespace graft::passes
