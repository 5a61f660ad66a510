// Follows what a library needs, as the loader would.
#pragma once

#include "doctor/search.h"
#include "graft/doctor_types.h"

namespace graft::doctor {

struct Needs {
  std::vector<NeededLibrary> libraries;
  /// Of files that were found: damage, and symbol versions that they lack.
  std::vector<Finding> faults;

  /// The major version of the first of these families that it needs; -1 if it needs none.
  int majorOf(std::initializer_list<std::string_view> families) const;
  const NeededLibrary* find(std::string_view family) const;
};

/// Of `file`, as the library `ort` loads it; that may be the same. `optional` are loaded later.
Needs needsOf(const std::filesystem::path& file, const std::filesystem::path& ort,
              const Search& search, const std::vector<std::string>& optional = {});

}  // namespace graft::doctor
