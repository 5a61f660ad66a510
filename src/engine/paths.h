// File names and environment variables. The engine's text is UTF-8, whatever the code page of
// Windows is.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace graft::engine {

inline std::filesystem::path pathFromUtf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string toUtf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

/// Unlike MinGW's std::filesystem::absolute, it keeps the server of a network path.
std::filesystem::path absolutePath(const std::filesystem::path& path);

/// Empty if it is not set.
std::string environmentVariable(const char* name);

/// The name of an existing folder for a library that passes it to `fopen`. On Windows that is in
/// the process's code page, or else the 8.3 name; empty if neither can spell it.
std::string narrowName(const std::filesystem::path& folder);

}  // namespace graft::engine
