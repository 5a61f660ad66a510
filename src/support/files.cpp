#include "support/files.h"

#ifdef _WIN32
#include <direct.h>
#include <io.h>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

std::string lastCause() { return std::generic_category().message(errno); }

std::string randomName() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

#ifdef _WIN32
std::FILE* createNew(const fs::path& path) { return _wfopen(path.c_str(), L"wbx"); }
bool reachesDisk(std::FILE* file) { return _commit(_fileno(file)) == 0; }
#else
std::FILE* createNew(const fs::path& path) { return std::fopen(path.c_str(), "wbxe"); }
bool reachesDisk(std::FILE* file) { return fsync(fileno(file)) == 0 || errno == EINVAL; }
#endif

#ifdef O_TMPFILE
std::string procPathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// Null where that cannot be done, as on NFS or without /proc.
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
#else
std::FILE* createUnnamed(const fs::path& /*folder*/) { return nullptr; }
bool giveName(std::FILE* /*file*/, const fs::path& /*path*/) { return false; }
void setPermissions(std::FILE* /*file*/, fs::perms /*permissions*/) {}
#endif

fs::path temporaryNameIn(const fs::path& folder) {
  return folder / fmt::format(".graft-{}.tmp", randomName());
}

}  // namespace

uint64_t sizeOfFile(const fs::path& path) {
  std::error_code code;
  const fs::file_status status = fs::status(path, code);
  if (code) throw badInput("cannot read {}: {}", path.string(), code.message());
  if (!fs::is_regular_file(status)) {
    throw badInput("cannot read {}: it is {}", path.string(),
                   fs::is_directory(status) ? "a folder" : "not a regular file");
  }
  return fs::file_size(path);
}

std::string readFile(const fs::path& path, uint64_t limit) {
  const uint64_t size = sizeOfFile(path);
  if (size > limit) {
    throw badInput("{} has {} bytes; the limit for this kind of file is {}", path.string(), size,
                   limit);
  }
  std::ifstream file(path, std::ios::binary);
  std::string bytes(size, '\0');
  if (!file || !file.read(bytes.data(), static_cast<std::streamsize>(size))) {
    throw badInput("cannot read {}: {}", path.string(), lastCause());
  }
  return bytes;
}

std::string readText(const std::filesystem::path& path, uint64_t limit) {
  const std::string bytes = readFile(path, limit);
  try {
    return textOf(bytes);
  } catch (const Error& error) {
    throw badInput("{} cannot be read: {}", path.string(), error.message());
  }
}

std::string extensionOf(const fs::path& path) { return lowerCase(path.extension().string()); }

std::vector<fs::path> glob(const fs::path& root, const fs::path& pattern) {
  std::vector<fs::path> found = {root};
  std::error_code code;
  for (const fs::path& part : pattern) {
    if (part == ".") continue;
    const std::string text = part.string();
    const size_t star = text.find('*');
    for (const fs::path& folder : std::exchange(found, {})) {
      if (star == std::string::npos) {
        if (fs::exists(folder / part, code)) found.push_back(folder / part);
        continue;
      }
      for (fs::directory_iterator at(folder, code), end; at != end; at.increment(code)) {
        const std::string name = at->path().filename().string();
        if (name.size() + 1 >= text.size() && name.starts_with(text.substr(0, star)) &&
            name.ends_with(text.substr(star + 1))) {
          found.push_back(at->path());
        }
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

std::optional<fs::path> fileBeside(const fs::path& model, const std::string& name) {
  const auto contains = [](const fs::path& folder, const fs::path& file) {
    return std::ranges::mismatch(folder, file).in1 == folder.end();
  };
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::error_code code;
  const fs::path file = fs::weakly_canonical(folder / name, code);
  const bool isInside =
      !code && name.find('\0') == std::string::npos && !fs::path(name).is_absolute() &&
      contains(folder, (folder / name).lexically_normal()) &&
      (contains(folder, file) || contains(fs::canonical(model).parent_path(), file));
  return isInside ? std::optional(file) : std::nullopt;
}

std::string environmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path destinationOf(const fs::path& path) {
  std::error_code code;
  const auto requireFileOrNothing = [&](const fs::path& place) {
    const fs::file_status existing = fs::status(place, code);
    if (code && code != std::errc::no_such_file_or_directory) {
      throw badInput("cannot write {}: {}", path.string(), code.message());
    }
    if (fs::exists(existing) && !fs::is_regular_file(existing)) {
      throw badInput("cannot write {}: it is {}", path.string(),
                     fs::is_directory(existing) ? "a folder" : "not a regular file");
    }
  };
  requireFileOrNothing(path);
  if (!path.has_filename()) throw badInput("cannot write '{}': it names no file", path.string());
  // Part by part, since weakly_canonical() follows no link after a part that does not exist yet.
  constexpr int kMaxLinks = 40;
  int links = 0;
  fs::path done;
  for (fs::path rest = fs::absolute(path); !rest.empty();) {
    const fs::path part = *rest.begin();
    rest = std::accumulate(std::next(rest.begin()), rest.end(), fs::path(), std::divides());
    if (part == "." || part.empty()) continue;
    if (part == "..") {
      done = done.parent_path();
    } else if (!fs::is_symlink(done / part, code)) {
      done /= part;
    } else if (++links <= kMaxLinks) {
      rest = fs::read_symlink(done / part) / rest;
    } else {
      throw badInput("cannot write {}: its links form a loop", path.string());
    }
  }
  requireFileOrNothing(done);
  return done;
}

void requireWritable(const fs::path& path) { const AtomicFile trial(path); }

AtomicFile::AtomicFile(const fs::path& path) : path_(path), destination_(destinationOf(path)) {
  std::error_code code;
  fs::path folder = destination_.parent_path();
  while (folder.has_relative_path() && !fs::exists(folder, code)) folder = folder.parent_path();
  file_.reset(createUnnamed(folder));
  if (!file_) file_.reset(createNew(temporary_.emplace(temporaryNameIn(folder)).path()));
  if (!file_) fail();
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);  // a full disk shows before any file is renamed
  if (const fs::file_status existing = fs::status(destination_, code); fs::exists(existing)) {
    setPermissions(file_.get(), existing.permissions());
  }
}

void AtomicFile::fail() const {
  throw badInput("cannot write {}: {}", path_.string(), lastCause());
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) fail();
}

void AtomicFile::commit(bool durable) {
  if (std::fflush(file_.get()) != 0 || (durable && !reachesDisk(file_.get()))) fail();
  std::error_code code;
  fs::create_directories(destination_.parent_path(), code);
  if (code) throw badInput("cannot write {}: {}", path_.string(), code.message());
  // A link cannot replace a file, so that takes a temporary name after all.
  if (!temporary_ && !giveName(file_.get(), destination_)) {
    if (errno != EEXIST) fail();
    temporary_.emplace(temporaryNameIn(destination_.parent_path()));
    if (!giveName(file_.get(), temporary_->path())) fail();
  }
  if (std::fclose(file_.release()) != 0) fail();
  if (temporary_) fs::rename(temporary_->path(), destination_, code);
  if (code) throw badInput("cannot write {}: {}", path_.string(), code.message());
}

TemporaryFolder::TemporaryFolder(const fs::path& parent)
    : cleanup_(parent.empty() ? fs::temp_directory_path() / ("graft-" + randomName())
                              : parent / (".graft-" + randomName())) {
#ifdef _WIN32
  const bool made = _wmkdir(path().c_str()) == 0;  // the temporary folder is the user's own
#else
  const bool made = mkdir(path().c_str(), 0700) == 0;
#endif
  if (!made) {
    throw badInput("cannot create the temporary folder {}: {}", path().string(), lastCause());
  }
}

}  // namespace graft
