// Finding the files of a Paddle model.
#pragma once

#include <filesystem>

namespace graft::paddle {

struct ModelFiles {
  std::filesystem::path graph;
  /// Whether that is in the format of Paddle 1 and 2.
  bool isLegacy = false;
  /// A model without weights has no such file. Empty if each weight has a file of its own.
  std::filesystem::path weights;
  /// Empty if there is none.
  std::filesystem::path config;
};

/// Whether the path is meant as a Paddle model: a folder, one of Paddle's files, or their common
/// stem.
bool isPaddlePath(const std::filesystem::path& path);

/// Throws, with the cause, unless the path leads to one graph file.
ModelFiles findFiles(const std::filesystem::path& path);

/// The file of a weight that has its own, beside the graph. Throws if the name leads anywhere else.
std::filesystem::path fileOfWeight(const std::filesystem::path& graph, const std::string& name);

}  // namespace graft::paddle
