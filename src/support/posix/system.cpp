#include "support/system.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "support/files.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

std::string procPathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

std::FILE* createNew(const fs::path& path) { return std::fopen(path.c_str(), "wbxe"); }

std::FILE* createUnnamed(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  std::FILE* file =
      access(procPathOf(descriptor).c_str(), F_OK) == 0 ? fdopen(descriptor, "wb") : nullptr;
  if (file == nullptr) close(descriptor);
  return file;
}

bool giveName(std::FILE* file, const fs::path& path) {
  return linkat(AT_FDCWD, procPathOf(fileno(file)).c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

void setPermissions(std::FILE* file, fs::perms permissions) {
  fchmod(fileno(file), static_cast<mode_t>(permissions));
}

bool reachesDisk(std::FILE* file) { return fsync(fileno(file)) == 0 || errno == EINVAL; }

bool createPrivateFolder(const fs::path& path) { return mkdir(path.c_str(), 0700) == 0; }

bool prepareTerminal() { return isatty(STDERR_FILENO) != 0; }

void useBinaryStreams() {}

std::vector<std::string> argumentsOf(int argc, char** argv) {
  return {argv + std::min(argc, 1), argv + argc};
}

std::string environmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace graft
