// What the names of GPU libraries tell, and what ORT's official builds are made for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graft::doctor {

/// libcudnn.so.9 and cudnn64_9.dll are both cudnn 9.
struct LibraryName {
  explicit LibraryName(std::string_view file);

  /// In lower case.
  std::string family;
  /// -1 if the name has none.
  int major = -1;
};

struct OfficialBuild {
  /// The last release that it holds for: the 24 of 1.24.
  int release;
  /// The first is that of the package onnxruntime-gpu.
  std::vector<int> cuda;
  std::vector<int> cudnn;
  int tensorRtMajor, tensorRtMinor;

  std::string text() const;
};

/// The 24 of "1.24.2"; 0 if it has none.
int releaseOf(std::string_view version);

/// Nothing for a release that is not known. The table is a hint: a provider's file has the truth.
std::optional<OfficialBuild> officialBuild(int release);

/// The newest onnxruntime-gpu for this CUDA, as pip takes it; empty if there is none.
std::string packageFor(int cuda);

/// The oldest Linux driver for this CUDA.
std::string minDriver(int cuda);

}  // namespace graft::doctor
