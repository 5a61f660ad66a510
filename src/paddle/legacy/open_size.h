// Paddle does not hold an input to its declared size, and legacy files often declare another than
// the one that they are used at.
#pragma once

#include "graph/model.h"
#include "paddle/program.h"
#include "passes/inputs.h"

namespace graft::paddle::legacy {

/// `model` is the translation of `program`. If its one input is a batch of any number of pictures,
/// and its outputs have the same shapes at any height and width, as a classifier's do, those become
/// open. Returns the size that was declared.
std::optional<passes::ImageSize> openPictureSize(graph::Model& model, Program program,
                                                 const Weights& weights, bool keepDeformConv);

}  // namespace graft::paddle::legacy
