// Checks a model whose pre-processing has been put inside.
#pragma once

#include "detect/head.h"
#include "passes/inputs.h"

namespace graft::verify {

struct Embedding {
  /// The model before, with its inputs, its head if it has one, and its pre-processing.
  const graph::Model& original;
  const passes::Inputs& inputs;
  const std::optional<detect::Head>& head;
  const image::Preprocess& preprocess;
  /// The value of the new model that the network reads.
  std::string networkInput;
  /// The one that holds the height and width to which the picture is resized.
  std::string resizedSize;
};

/// On pictures of several shapes and the user's own, the network must get what Graft would have fed
/// it, and its results must be the original's, moved to the picture. Throws otherwise.
void checkEmbedding(const Embedding& embedding, const graph::Model& embedded,
                    std::span<const passes::SampleFile> samples,
                    const runtime::SessionOptions& options);

}  // namespace graft::verify
