#include "support/files.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/paths.h"
#include "support/system.h"
#include "support/text.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

std::string lastCause() { return std::generic_category().message(errno); }

std::string randomName() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

fs::path temporaryNameIn(const fs::path& folder) {
  return folder / fmt::format(".graft-{}.tmp", randomName());
}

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
  const fs::path folder = realPath(absolutePath(model).parent_path());
  try {
    // By its text first, since Windows would contact a server that it names.
    if (name.find('\0') != std::string::npos || fs::path(name).has_root_path() ||
        !contains(folder, normalPath(folder / name))) {
      return std::nullopt;
    }
    fs::path file = realPath(folder / name);
    if (contains(folder, file) || contains(realPath(model).parent_path(), file)) return file;
    return std::nullopt;
  } catch (const fs::filesystem_error&) {
    return std::nullopt;
  }
}

std::vector<fs::path> foldersOfVariable(const char* name) {
  constexpr bool kWindows = fs::path::preferred_separator == '\\';
  std::string value = environmentValue(name);
  if (kWindows) std::erase(value, '"');
  std::vector<fs::path> folders;
  for (const std::string_view folder : splitAt(value, kWindows ? ';' : ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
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
  fs::path done = realPathToWrite(path);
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
  if (!createPrivateFolder(path())) {
    throw badInput("cannot create the temporary folder {}: {}", path().string(), lastCause());
  }
}

}  // namespace graft
