// Reads the notes that ORT takes of each node.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace graft::runtime {

/// A node of the graph as ORT runs it, after its optimisations.
struct NodeTimes {
  std::string name;
  std::string op;
  /// For each run. The time of the nodes in its nested graphs is theirs, not its own.
  std::vector<double> milliseconds;
};

/// In the order of their first use.
std::vector<NodeTimes> readProfile(const std::filesystem::path& file);

}  // namespace graft::runtime
