#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "support/error.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

std::string lastCause() { return std::generic_category().message(errno); }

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

std::string extensionOf(const fs::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return extension;
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code code;
  const fs::file_status existing = fs::status(path, code);
  if (fs::exists(existing)) {
    if (!fs::is_regular_file(existing)) {
      throw badInput("cannot write {}: it is {}", path.string(),
                     fs::is_directory(existing) ? "a folder" : "not a regular file");
    }
    if (fs::is_symlink(path)) path_ = fs::canonical(path);
  }
  if (!path_.has_filename()) throw badInput("cannot write '{}': it names no file", path.string());
  if (path_.has_parent_path()) {
    fs::create_directories(path_.parent_path(), code);
    if (code) throw badInput("cannot write {}: {}", path.string(), code.message());
  }
  static std::atomic<uint64_t> counter = 0;
  do {
    temporary_ = path_.parent_path() / fmt::format(".graft-{}-{}.tmp", getpid(), counter++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail();
  if (fs::exists(existing)) fs::permissions(temporary_, existing.permissions(), code);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::fail() const {
  throw badInput("cannot write {}: {}", path_.string(), lastCause());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void AtomicFile::commit(bool durable) {
  if (durable && fsync(descriptor_) != 0 && errno != EINVAL) fail();
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (fs::temp_directory_path() / "graft-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) {
    throw badInput("cannot create the temporary folder {}: {}", pattern, lastCause());
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace graft
