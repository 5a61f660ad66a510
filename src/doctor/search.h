// Where the loader looks for a library, and where else one may lie.
#pragma once

#include "doctor/binary.h"

namespace graft::doctor {

using Folders = std::vector<std::filesystem::path>;

/// The folders of a DT_RPATH or DT_RUNPATH in `file`.
Folders foldersIn(std::string_view list, const std::filesystem::path& file);

class Search {
 public:
  /// For the libraries that `ort`, which `main` describes, loads. `given` come first on the path.
  Search(const std::filesystem::path& ort, const Binary& main, Folders given);

  /// Whether that is for this machine.
  bool native() const { return native_; }

  /// As the loader does, with a library's own folders before and after the search path. Empty if it
  /// is not there.
  std::filesystem::path onPath(const std::string& name, const Folders& before,
                               const Folders& after) const;
  /// Whether onPath() has found it in System32.
  bool isInWindows(const std::filesystem::path& file) const;
  /// In pip's folders and the usual places of toolkits.
  std::filesystem::path offPath(const std::string& name) const;
  /// Anywhere, with another major version.
  std::filesystem::path otherVersion(const std::string& name) const;

 private:
  bool fits(const std::filesystem::path& file) const;
  std::filesystem::path firstIn(const std::string& name, const Folders& folders) const;

  std::string platform_;
  bool windows_;
  bool native_;
  Folders path_;
  std::vector<std::filesystem::path> cached_;  // files
  Folders system_;
  Folders elsewhere_;
};

}  // namespace graft::doctor
