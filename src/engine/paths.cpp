#include "engine/paths.h"

#include <cstdlib>

#ifdef _WIN32
#include <windows.h>
#endif

namespace graft::engine {

#ifdef _WIN32

namespace {

constexpr int kMaxChars = 32768;  // of a path, and of a variable

std::string inCodePage(const std::filesystem::path& path) {
  if (GetACP() == CP_UTF8) return toUtf8(path);
  std::string text(2 * path.native().size(), '\0');
  BOOL lost = FALSE;
  text.resize(WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, path.c_str(),
                                  static_cast<int>(path.native().size()), text.data(),
                                  static_cast<int>(text.size()), nullptr, &lost));
  return lost ? "" : text;
}

}  // namespace

std::filesystem::path absolutePath(const std::filesystem::path& path) {
  std::wstring name(kMaxChars, L'\0');
  name.resize(GetFullPathNameW(path.c_str(), kMaxChars, name.data(), nullptr));
  return name.empty() ? path : std::filesystem::path(name);
}

// Not getenv: each C runtime in the process has its own copy of the environment.
std::string environmentVariable(const char* name) {
  std::wstring value(kMaxChars, L'\0');
  value.resize(GetEnvironmentVariableW(pathFromUtf8(name).c_str(), value.data(), kMaxChars));
  return toUtf8(value);
}

std::string narrowName(const std::filesystem::path& folder) {
  if (std::string text = inCodePage(folder); !text.empty()) return text;
  std::wstring name(kMaxChars, L'\0');
  name.resize(GetShortPathNameW(folder.c_str(), name.data(), kMaxChars));
  return inCodePage(name);
}

#else

std::filesystem::path absolutePath(const std::filesystem::path& path) {
  return std::filesystem::absolute(path);
}

std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string narrowName(const std::filesystem::path& folder) { return folder.native(); }

#endif

}  // namespace graft::engine
