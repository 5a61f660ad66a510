// What the user has chosen for the engines of a session. docs/cpu-engine.md lists it.
#pragma once

#include <array>
#include <compare>
#include <string>
#include <string_view>

#include "engine/ort.h"

namespace graft::engine {

inline constexpr std::array<std::string_view, 4> kConvolutions = {"auto", "direct", "winograd",
                                                                  "tiles"};
inline constexpr std::array<std::string_view, 3> kBf16Modes = {"auto", "off", "force"};
inline constexpr std::array<std::string_view, 2> kInt8Modes = {"auto", "widened"};

struct Settings {
  /// Runs every engine with the CPU provider, whatever its target.
  bool onCpu = false;
  std::string cacheFolder;
  /// 0 lets ORT choose.
  int threads = 0;
  bool optimise = true;
  /// The outer session's "session.intra_op.allow_spinning".
  bool maySpin = true;
  /// The outer session's "session.x64quantprecision", which changes results.
  std::string quantPrecision;
  /// For the CPU back end: one each of kConvolutions, kBf16Modes and kInt8Modes, and a file. Each
  /// may be empty.
  std::string convolution;
  std::string bf16;
  std::string int8;
  std::string profile;
  /// Of the ONNX Runtime that has loaded the library: 127 for 1.27.
  int hostVersion = 0;

  /// From the session's configuration, or else from the environment.
  static Settings of(const OrtApi& api, const OrtSessionOptions* options, std::string_view version);

  auto operator<=>(const Settings&) const = default;
};

inline constexpr const char* kQuantPrecisionEntry = "session.x64quantprecision";

/// Empty if there is no such entry.
std::string configEntry(const OrtApi& api, const OrtSessionOptions* options, const char* key);

}  // namespace graft::engine
