// Finding the files of a Paddle model.
#pragma once

#include <filesystem>

namespace graft::paddle {

struct ModelFiles {
  std::filesystem::path graph;
  /// A model without weights has no such file.
  std::filesystem::path weights;
  /// Empty if there is none.
  std::filesystem::path config;
};

/// Whether the path is meant as a Paddle model: a folder, one of Paddle's files, or their common
/// stem.
bool isPaddlePath(const std::filesystem::path& path);

/// Throws, with the cause, unless the path leads to one graph file.
ModelFiles findFiles(const std::filesystem::path& path);

}  // namespace graft::paddle
