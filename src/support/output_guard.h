#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "support/paths.h"

namespace graft {

/// Checks, before a command does its work, that its outputs can be written and destroy nothing.
/// Files are compared by identity, so no link or other spelling hides one.
class OutputGuard {
 public:
  /// Add all inputs first. One that does not exist is ignored. `role` is a literal, like "a
  /// sample".
  void addInput(const std::filesystem::path& path, const char* role);
  /// Throws if it is an input, collides with an earlier output, or cannot be written. `option` is a
  /// literal, like "--report".
  void addOutput(const std::filesystem::path& path, const char* option);

 private:
  struct Output {
    std::filesystem::path path;
    const char* option;
  };

  std::map<FileIdentity, const char*> inputs_;
  std::map<std::string, Output> outputs_;  // by comparableName()
  std::set<std::filesystem::path> writableFolders_;
};

}  // namespace graft
