// What diagnose() takes and gives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "graft/finding.h"

namespace graft {

struct DoctorOptions {
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one. It may be for
  /// another system.
  std::filesystem::path ort;
  /// Folders that will be on the search path where it runs.
  std::vector<std::filesystem::path> search;
  /// Libraries of custom ops to check too.
  std::vector<std::filesystem::path> opLibraries;
};

struct NeededLibrary {
  enum class State : uint8_t {
    kFound,
    kOffPath,       ///< it exists, but not where the loader looks
    kOtherVersion,  ///< only another major version exists
    kMissing,
    kNotChecked,  ///< it belongs to another machine's system or driver
  };

  std::string name;
  std::string neededBy;
  State state;
  /// Where it, or the other version, is.
  std::filesystem::path file;
  /// It is loaded only for the ops that use it.
  bool optional = false;
};

/// "found", "off-path", "other-version", "missing" or "not-checked".
std::string_view nameOf(NeededLibrary::State state);

/// A provider, or a library of ops.
struct Component {
  std::string name;
  std::filesystem::path file;
  /// Those of its needs too; but not the C and C++ runtimes, unless they are missing.
  std::vector<NeededLibrary> libraries;
  /// Nothing was found that keeps it from loading.
  bool loads = true;
  /// A model has run with it.
  bool ran = false;
};

struct GpuDriver {
  /// "nvidia" or "amd".
  std::string vendor;
  /// The newest CUDA or HIP that it runs, like "13.0".
  std::string supports;
  std::vector<std::string> devices;
  /// Empty if it works.
  std::string problem;
};

struct DoctorReport {
  std::filesystem::path ort;
  std::string version;
  /// Like "linux-x64".
  std::string platform;
  /// What official builds of this version are made for, if it has a provider of NVIDIA's.
  std::string official;
  /// The first is "cpu", which is ORT's main library.
  std::vector<Component> providers;
  std::vector<Component> opLibraries;
  std::vector<GpuDriver> drivers;
  /// docs/doctor.md lists them.
  std::vector<Finding> findings;

  /// No finding is an error.
  bool ok() const;
};

}  // namespace graft
