#include "doctor/versions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace graft::doctor {
namespace {

int leadingNumber(std::string_view text, int fallback) {
  std::from_chars(text.data(), text.data() + text.size(), fallback);
  return fallback;
}

// From ORT's documentation. TensorRT for 1.20 and from 1.22 on is from third-party reports.
std::vector<OfficialBuild> officialBuilds() {
  return {
      {8, {11}, {8}, 7, 2},          {10, {11}, {8}, 8, 0},         {11, {11}, {8}, 8, 2},
      {13, {11}, {8}, 8, 4},         {14, {11}, {8}, 8, 5},         {16, {11}, {8}, 8, 6},
      {17, {11, 12}, {8}, 8, 6},     {18, {11, 12}, {8, 9}, 10, 0}, {19, {12, 11}, {9, 8}, 10, 2},
      {20, {12, 11}, {9, 8}, 10, 4}, {21, {12}, {9}, 10, 8},        {23, {12}, {9}, 10, 9},
      {26, {12, 13}, {9}, 10, 14},   {32, {13, 12}, {9}, 10, 14}};
}

}  // namespace

LibraryName::LibraryName(std::string_view file) {
  std::string name(file);
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (name.ends_with(".dll")) {
    name.resize(name.size() - 4);
    const size_t at = name.rfind('_');
    if (at != std::string::npos) major = leadingNumber(name.substr(at + 1), -1);
    family = major < 0 ? name : name.substr(0, at);
    if (family.ends_with("64") && family != "amdhip64") family.resize(family.size() - 2);
    if (family == "cudart" && major >= 100) major /= 10;  // cudart64_110.dll
    return;
  }
  const size_t at = std::min(name.find(".so"), name.size());
  family = name.substr(0, at).erase(0, name.starts_with("lib") ? 3 : 0);
  major = leadingNumber(name.substr(std::min(at + 4, name.size())), -1);
}

std::string OfficialBuild::text() const {
  return fmt::format("CUDA {}, cuDNN {}, TensorRT {}.{}", fmt::join(cuda, " or "),
                     fmt::join(cudnn, " or "), tensorRtMajor, tensorRtMinor);
}

int releaseOf(std::string_view version) {
  return version.starts_with("1.") ? leadingNumber(version.substr(2), 0) : 0;
}

std::optional<OfficialBuild> officialBuild(int release) {
  for (const OfficialBuild& build : officialBuilds()) {
    if (release >= 8 && release <= build.release) return build;
  }
  return std::nullopt;
}

std::string packageFor(int cuda) {
  std::string package;
  for (const OfficialBuild& build : officialBuilds()) {
    if (build.cuda[0] == cuda) package = fmt::format("onnxruntime-gpu==1.{}.*", build.release);
  }
  return package;
}

std::string minDriver(int cuda) {
  if (cuda <= 11) return "450.80.02";
  if (cuda <= 13) return cuda == 12 ? "525" : "580";
  return fmt::format("one for CUDA {}", cuda);
}

}  // namespace graft::doctor
