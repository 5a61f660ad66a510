// A model as its files give it, whether they are ONNX or Paddle.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "graph/model.h"
#include "support/error.h"

namespace graft::load {

/// These matter only for a Paddle model.
struct ImportOptions {
  /// Writes that op as itself, at opset 19.
  bool keepDeformConv = false;
  bool keepUnfolded = false;
};

/// What is known of a model's files, beyond the model.
struct Origin {
  bool isPaddle = false;
  uint64_t bytes = 0;
  /// The graph, and then the external data or the other files of a Paddle model.
  std::vector<std::filesystem::path> files;
  /// The file that the pre-processing comes from, if one does.
  std::filesystem::path preprocessFile;
  Warnings warnings;
  /// The import before anything was folded into its convolutions, if asked for, and if it differs.
  std::optional<graph::Model> unfolded;
};

/// For a Paddle model, what inference.yml says becomes our metadata.
graph::Model readSource(const std::filesystem::path& path, const ImportOptions& options,
                        Origin& origin);

}  // namespace graft::load
