#include "support/paths.h"

#include <algorithm>

#include "support/windows/handle.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

// For the calls that, given too little room, say how much they need. Empty if it fails.
template <class Get>
std::wstring textFrom(const Get& get) {
  std::wstring text(get(nullptr, 0), L'\0');
  const DWORD length = get(text.data(), static_cast<DWORD>(text.size()));
  text.resize(length < text.size() ? length : 0);
  return text;
}

// Without any access, so a file or folder that another program holds opens too.
windows::Handle openToAsk(const fs::path& path) {
  return windows::own(CreateFileW(path.c_str(), 0, windows::kShareAll, nullptr, OPEN_EXISTING,
                                  FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

// Empty if it does not exist, or its driver cannot tell.
fs::path finalPathOf(const fs::path& path) {
  const windows::Handle file = openToAsk(path);
  if (!file) return {};
  const std::wstring text = textFrom([&](wchar_t* buffer, DWORD size) {
    return GetFinalPathNameByHandleW(file.get(), buffer, size, VOLUME_NAME_DOS);
  });
  if (text.starts_with(LR"(\\?\UNC\)")) return L'\\' + text.substr(7);
  return text.starts_with(LR"(\\?\)") ? text.substr(4) : text;
}

bool hasWildcard(const fs::path& path) {
  return path.native().find_first_of(L"*?") != std::wstring::npos;
}

// Only the last part may have wildcards. As in a shell, a name with a dot first needs that dot.
void addMatches(const fs::path& pattern, std::vector<fs::path>& matches) {
  WIN32_FIND_DATAW entry{};
  const HANDLE search = FindFirstFileW(pattern.c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) return;
  const std::unique_ptr<void, decltype(&FindClose)> closer(search, FindClose);
  const bool withDot = pattern.filename().native().starts_with(L'.');
  do {
    const std::wstring_view name = entry.cFileName;
    if (name == L"." || name == L".." || (name.starts_with(L'.') && !withDot)) continue;
    matches.push_back(pattern.parent_path() / name);
  } while (FindNextFileW(search, &entry) != 0);
}

std::vector<fs::path> matchesOf(const fs::path& pattern) {
  if (!hasWildcard(pattern) || !pattern.has_relative_path()) return {pattern};
  std::vector<fs::path> matches;
  for (const fs::path& folder : matchesOf(pattern.parent_path())) {
    const fs::path path = folder / pattern.filename();
    if (hasWildcard(pattern.filename())) {
      addMatches(path, matches);
    } else if (std::error_code ignored; fs::exists(path, ignored)) {
      matches.push_back(path);
    }
  }
  return matches;
}

}  // namespace

fs::path absolutePath(const fs::path& path) {
  const std::wstring text = textFrom([&](wchar_t* buffer, DWORD size) {
    return GetFullPathNameW(path.c_str(), size, buffer, nullptr);
  });
  if (text.empty()) {
    throw fs::filesystem_error("cannot make an absolute path", path, windows::lastError());
  }
  return text;
}

fs::path normalPath(const fs::path& path) {
  const bool onShare = path.native().find_first_not_of(L"/\\") == 2;
  return onShare ? absolutePath(path) : path.lexically_normal();
}

fs::path realPath(const fs::path& path) {
  const fs::path whole = absolutePath(path);
  fs::path rest;
  for (fs::path at = whole; at.has_relative_path(); at = at.parent_path()) {
    if (const fs::path real = finalPathOf(at); !real.empty()) {
      return rest.empty() ? real : real / rest;
    }
    rest = rest.empty() ? at.filename() : at.filename() / rest;
  }
  const fs::path drive = finalPathOf(whole.root_path());  // `subst` makes one of any folder
  return drive.empty() || !whole.has_root_name() ? whole : drive / rest;
}

fs::path realPathToWrite(const fs::path& path) { return realPath(path); }

// Other reparse points, such as the files of OneDrive, are what they seem.
bool isLink(const fs::path& path) {
  WIN32_FIND_DATAW entry{};
  const HANDLE search = FindFirstFileW(path.c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) return false;
  FindClose(search);
  return (entry.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(entry.dwReserved0) != 0;
}

std::optional<FileIdentity> identityOf(const fs::path& path) {
  const windows::Handle file = openToAsk(path);
  BY_HANDLE_FILE_INFORMATION about{};
  if (!file || GetFileInformationByHandle(file.get(), &about) == 0) return std::nullopt;
  const uint64_t number = uint64_t{about.nFileIndexHigh} << 32 | about.nFileIndexLow;
  // Some network drives number no files.
  return FileIdentity{
      about.dwVolumeSerialNumber,
      number != 0 ? number : std::hash<std::string>()(comparableName(realPath(path)))};
}

std::string comparableName(const fs::path& name) {
  std::wstring text = name.native();
  std::ranges::replace(text, L'\\', L'/');
  const auto size = static_cast<int>(text.size());
  LCMapStringW(LOCALE_INVARIANT, LCMAP_UPPERCASE, text.data(), size, text.data(), size);
  return fs::path(text).string();
}

std::vector<fs::path> expandWildcards(const fs::path& argument) {
  std::vector<fs::path> matches = matchesOf(argument);
  if (matches.empty()) return {argument};
  std::ranges::sort(matches);
  return matches;
}

}  // namespace graft
