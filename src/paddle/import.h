// Reads a Paddle model as an ONNX one. docs/paddle.md says what becomes of it.
#pragma once

#include <filesystem>

#include "graph/model.h"
#include "paddle/read/config_file.h"

namespace graft::paddle {

struct Imported {
  graph::Model model;
  /// What inference.yml says, as far as the graph agrees.
  Config config;
  /// The graph, its weights, and the configuration, which is last. That may be empty.
  std::vector<std::filesystem::path> files;
  /// Of the graph and the weights.
  uint64_t bytes = 0;
  Warnings warnings;
};

/// `keepDeformConv` writes that op as itself, at opset 19.
Imported importModel(const std::filesystem::path& path, bool keepDeformConv = false);

}  // namespace graft::paddle
