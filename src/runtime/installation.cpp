#include "runtime/installation.h"

#include <algorithm>
#include <mutex>

#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/shared_library.h"

namespace graft::runtime {
namespace {

struct UserLibraries {
  std::mutex mutex;
  std::vector<std::filesystem::path> files;
};

UserLibraries& userLibraries() {
  static UserLibraries all;
  return all;
}

}  // namespace
namespace fs = std::filesystem;

fs::path installation() {
  static const fs::path kFolder = realPath(thisBinary()).parent_path().parent_path();
  return kFolder;
}

fs::path opsLibrary() {
  fs::path file = environmentValue("GRAFT_OPS_LIBRARY");
  if (file.empty()) file = installation() / "lib" / libraryFileName("graft_ops");
  if (!fs::is_regular_file(file)) {
    throw badInput("Graft's op library is not at {}", file.string())
        .hint("set GRAFT_OPS_LIBRARY to the path of " + libraryFileName("graft_ops"));
  }
  return absolutePath(file);
}

fs::path engineLibrary() {
  const std::string name = libraryFileName("graft_engine");
  const fs::path beside = opsLibrary().replace_filename(name);
  return fs::exists(beside) ? beside : installation() / "lib" / name;
}

void addUserOpLibrary(const std::filesystem::path& file) {
  auto& [mutex, files] = userLibraries();
  const std::scoped_lock lock(mutex);
  if (std::ranges::count(files, file) == 0) files.push_back(file);
}

std::vector<std::filesystem::path> userOpLibraries() {
  const std::scoped_lock lock(userLibraries().mutex);
  return userLibraries().files;
}

}  // namespace graft::runtime
