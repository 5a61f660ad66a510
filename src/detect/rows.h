// Reads results from the outputs of a model with a final head.
#pragma once

#include <array>
#include <vector>

#include "detect/head.h"
#include "runtime/session.h"

namespace graft::detect {

struct Row {
  /// In pixels of the network's input: corners, or for an oriented box its centre and size.
  std::array<float, 4> box;
  float score;
  int64_t label;
  /// Mask coefficients, keypoints, or the angle.
  std::vector<float> extras;
};

using Rows = std::vector<Row>;

/// The rows of each image of a batch, in the model's order and without its padding. A classifier
/// has a row for each class, with its probability.
std::vector<Rows> readRows(const runtime::Tensors& outputs, const Head& head, int64_t batch);

/// IoU, or ProbIoU if the rows are `rotated`.
float overlapOf(const Row& a, const Row& b, bool rotated);

}  // namespace graft::detect
