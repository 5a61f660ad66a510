// Reads detections from the outputs of a model with NMS inside.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace graft::detect {

struct Row {
  /// Corners, in pixels of the network's input.
  std::array<float, 4> box;
  float score;
  int64_t label;
};

/// One list per image. `names` is one output of padded rows, or count, boxes, scores and classes.
std::vector<std::vector<Row>> readRows(const runtime::Tensors& outputs,
                                       std::span<const std::string> names);

}  // namespace graft::detect
