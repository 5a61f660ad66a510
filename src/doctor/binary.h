// What the loader reads of an ELF or PE library.
//
// Only the tables are read, and no code. Libraries for the job parse the whole file, which for
// cuBLAS takes seconds and half a gigabyte.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace graft::doctor {

struct Binary {
  bool windows = false;
  /// "x64", "arm64", "x86" or a number.
  std::string processor;
  std::vector<std::string> needs;
  /// Those that Windows loads at their first use.
  std::vector<std::string> delayed;
  /// DT_RPATH, which comes before LD_LIBRARY_PATH and is inherited; DT_RUNPATH does neither.
  std::string rpath;
  std::string runpath;
  /// Symbol versions, like CXXABI_1.3.15: by the library that must have them, and its own.
  std::map<std::string, std::vector<std::string>> neededVersions;
  std::vector<std::string> versions;
  /// Of a DLL's resources, like "1.24.2".
  std::string release;
  std::vector<std::string> sections;
  std::vector<std::string> exports;

  std::string platform() const { return (windows ? "windows-" : "linux-") + processor; }
};

/// Throws Error for a file that is neither, or is cut short. Exports are many, and read on request.
Binary readBinary(const std::filesystem::path& file, bool withExports = false);

}  // namespace graft::doctor
