// Reading and writing whole files, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

/// Refuses anything but a regular file.
uint64_t sizeOfFile(const std::filesystem::path& path);

/// Refuses anything but a regular file of at most `limit` bytes.
std::string readFile(const std::filesystem::path& path, uint64_t limit);

/// The extension in lower case, with its dot.
std::string extensionOf(const std::filesystem::path& path);

/// What exists under `root` by `pattern`, in order. Each part of that may have one "*".
std::vector<std::filesystem::path> glob(const std::filesystem::path& root,
                                        const std::filesystem::path& pattern);

/// Empty if the variable is not set.
std::string environmentValue(const char* name);

/// A file that appears whole or not at all: it is written beside its place and renamed.
class AtomicFile {
 public:
  /// Creates missing folders. Throws if `path` cannot be written.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  /// With `durable`, the bytes reach the disk first, so that a power cut loses nothing either.
  void commit(bool durable = true);

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
};

/// A new private folder that is removed with this object.
class TemporaryFolder {
 public:
  /// In `parent`, or else where the system keeps such things.
  explicit TemporaryFolder(const std::filesystem::path& parent = {});
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace graft
