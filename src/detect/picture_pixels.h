// For a model with its pre-processing inside: moves its results from the network's input to the
// picture.
#pragma once

#include "detect/head.h"
#include "passes/embed_preprocess.h"

namespace graft::detect {

/// The head is final. Boxes are clipped to the picture, and rows of padding stay zeros. Maps and
/// mask prototypes are cut to the picture's part of them. Throws for what cannot be moved.
void giveInPicturePixels(graph::Builder& build, const Head& head,
                         const passes::EmbeddedPlacement& placement,
                         const image::Preprocess& preprocess, passes::ImageSize input);

}  // namespace graft::detect
