#pragma once

#include "graph/model.h"

namespace graft::passes {

/// Folds batch normalisation, and constant factors and terms for each channel, into the float32
/// convolutions beside them. A value that keeps its name keeps its contents, up to rounding.
/// Returns whether anything changed.
bool foldAffine(graph::Model& model);

}  // namespace graft::passes
