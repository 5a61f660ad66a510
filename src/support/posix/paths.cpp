#include "support/paths.h"

#include <sys/stat.h>

#include <functional>
#include <numeric>

#include "support/error.h"

namespace graft {
namespace fs = std::filesystem;

fs::path absolutePath(const fs::path& path) { return fs::absolute(path); }

fs::path normalPath(const fs::path& path) { return path.lexically_normal(); }

fs::path realPath(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

// Part by part, since weakly_canonical() follows no link after a part that does not exist yet.
fs::path realPathToWrite(const fs::path& path) {
  constexpr int kMaxLinks = 40;
  int links = 0;
  fs::path done;
  for (fs::path rest = fs::absolute(path); !rest.empty();) {
    const fs::path part = *rest.begin();
    rest = std::accumulate(std::next(rest.begin()), rest.end(), fs::path(), std::divides());
    if (part == "." || part.empty()) continue;
    if (part == "..") {
      done = done.parent_path();
    } else if (!isLink(done / part)) {
      done /= part;
    } else if (++links <= kMaxLinks) {
      rest = fs::read_symlink(done / part) / rest;
    } else {
      throw badInput("cannot write {}: its links form a loop", path.string());
    }
  }
  return done;
}

bool isLink(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

std::optional<FileIdentity> identityOf(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

std::string comparableName(const fs::path& name) { return name.string(); }

std::vector<fs::path> expandWildcards(const fs::path& argument) { return {argument}; }

}  // namespace graft
