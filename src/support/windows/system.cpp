#include "support/system.h"

#include <direct.h>
#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <new>

#include "support/files.h"
#include "support/windows/handle.h"

// After <windows.h>.
#include <shellapi.h>

namespace graft {
namespace fs = std::filesystem;
namespace {

void setErrno() {
  const std::error_condition cause = windows::lastError().default_error_condition();
  errno = cause.category() == std::generic_category() ? cause.value() : EIO;
}

HANDLE handleOf(std::FILE* file) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file))); }

// Unlike FILE_FLAG_DELETE_ON_CLOSE, this can be taken back.
bool deleteOnClose(HANDLE file, bool wanted) {
  FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(wanted)};
  return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition) !=
         0;
}

}  // namespace

std::FILE* createNew(const fs::path& path) {
  windows::Handle file =
      windows::own(CreateFileW(path.c_str(), GENERIC_WRITE | DELETE, windows::kShareAll, nullptr,
                               CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) {
    setErrno();
    return nullptr;
  }
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(file.get()), _O_NOINHERIT);
  if (descriptor < 0) return nullptr;
  std::ignore = file.release();
  std::FILE* stream = _fdopen(descriptor, "wb");
  if (stream == nullptr) _close(descriptor);
  return stream;
}

std::FILE* createUnnamed(const fs::path& folder) {
  const fs::path name = temporaryNameIn(folder);
  std::FILE* file = createNew(name);
  if (file == nullptr || deleteOnClose(handleOf(file), true)) return file;
  std::fclose(file);
  DeleteFileW(name.c_str());
  return nullptr;
}

bool giveName(std::FILE* file, const fs::path& path) {
  const size_t nameBytes = path.native().size() * sizeof(wchar_t);
  std::vector<std::byte> buffer(sizeof(FILE_RENAME_INFO) + nameBytes);
  auto* rename = new (buffer.data()) FILE_RENAME_INFO{};
  rename->ReplaceIfExists = TRUE;
  rename->FileNameLength = static_cast<DWORD>(nameBytes);
  std::memcpy(&buffer[offsetof(FILE_RENAME_INFO, FileName)], path.c_str(), nameBytes);
  const HANDLE handle = handleOf(file);
  if (deleteOnClose(handle, false) &&
      SetFileInformationByHandle(handle, FileRenameInfo, rename,
                                 static_cast<DWORD>(buffer.size())) != 0) {
    return true;
  }
  setErrno();
  deleteOnClose(handle, true);
  return false;
}

// A new file takes its folder's access list.
void setPermissions(std::FILE* /*file*/, fs::perms /*permissions*/) {}

bool reachesDisk(std::FILE* file) { return _commit(_fileno(file)) == 0; }

// The folder for temporary files is the user's own.
bool createPrivateFolder(const fs::path& path) { return _wmkdir(path.c_str()) == 0; }

bool prepareTerminal() {
  const HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) != 0 &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

void useBinaryStreams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
}

std::vector<std::string> argumentsOf(int /*argc*/, char** /*argv*/) {
  int count = 0;
  wchar_t** const words = CommandLineToArgvW(GetCommandLineW(), &count);
  if (words == nullptr) throw std::system_error(windows::lastError());
  const std::unique_ptr<void, decltype(&LocalFree)> owner(words, LocalFree);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(fs::path(words[i]).string());
  return arguments;
}

std::string environmentValue(const char* name) {
  const fs::path wide = name;
  std::wstring value(GetEnvironmentVariableW(wide.c_str(), nullptr, 0), L'\0');
  value.resize(
      GetEnvironmentVariableW(wide.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return fs::path(value).string();
}

}  // namespace graft
