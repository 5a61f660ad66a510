#include "support/files.h"

#ifdef _WIN32
#include <direct.h>
#include <io.h>
#else
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"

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

std::string environmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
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
  temporary_ = path_.parent_path() / fmt::format(".graft-{}.tmp", randomName());
  file_ = createNew(temporary_);
  if (file_ == nullptr) fail();
  std::setvbuf(file_, nullptr, _IONBF, 0);  // a full disk shows before any file is renamed
  if (fs::exists(existing)) fs::permissions(temporary_, existing.permissions(), code);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (std::error_code ignored; !temporary_.empty()) fs::remove(temporary_, ignored);
}

void AtomicFile::fail() const {
  throw badInput("cannot write {}: {}", path_.string(), lastCause());
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_) != 1) fail();
}

void AtomicFile::commit(bool durable) {
  if (std::fflush(file_) != 0 || (durable && !reachesDisk(file_))) fail();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  std::error_code code;
  fs::rename(temporary_, path_, code);
  if (code) throw badInput("cannot write {}: {}", path_.string(), code.message());
  temporary_.clear();
}

TemporaryFolder::TemporaryFolder(const fs::path& parent)
    : path_(parent.empty() ? fs::temp_directory_path() / ("graft-" + randomName())
                           : parent / (".graft-" + randomName())) {
#ifdef _WIN32
  const bool made = _wmkdir(path_.c_str()) == 0;  // the temporary folder is the user's own
#else
  const bool made = mkdir(path_.c_str(), 0700) == 0;
#endif
  if (!made) {
    throw badInput("cannot create the temporary folder {}: {}", path_.string(), lastCause());
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace graft
