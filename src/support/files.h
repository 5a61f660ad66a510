// Reading and writing whole files, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/cleanup.h"

namespace graft {

/// Refuses anything but a regular file.
uint64_t sizeOfFile(const std::filesystem::path& path);

/// Refuses anything but a regular file of at most `limit` bytes.
std::string readFile(const std::filesystem::path& path, uint64_t limit);

/// The same as UTF-8; see textOf().
std::string readText(const std::filesystem::path& path, uint64_t limit);

/// The extension in lower case, with its dot.
std::string extensionOf(const std::filesystem::path& path);

/// What exists under `root` by `pattern`, in order. Each part of that may have one "*".
std::vector<std::filesystem::path> glob(const std::filesystem::path& root,
                                        const std::filesystem::path& pattern);

/// The file that a model names, with all links followed. Nothing unless it lies in or below the
/// model's folder. In a download cache, both are links into one other folder, which counts too.
std::optional<std::filesystem::path> fileBeside(const std::filesystem::path& model,
                                                const std::string& name);

/// Empty if the variable is not set.
std::string environmentValue(const char* name);
/// Those in a variable like PATH.
std::vector<std::filesystem::path> foldersOfVariable(const char* name);

/// The file that a write to `path` makes or replaces: absolute, and with all links followed. Throws
/// if something other than a regular file is there.
std::filesystem::path destinationOf(const std::filesystem::path& path);

/// Throws unless a file could be written at `path`. It leaves nothing behind, not even folders.
void requireWritable(const std::filesystem::path& path);

/// A file that appears whole or not at all. Until then it has no name, or where the file system
/// needs one, a temporary name that does not outlive the process.
class AtomicFile {
 public:
  /// Throws if `path` cannot be written.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  /// Creates missing folders. With `durable`, the bytes reach the disk first, so that a power cut
  /// loses nothing either.
  void commit(bool durable = true);

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path destination_;
  std::optional<Cleanup> temporary_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

/// A new private folder that is removed with this object, or when the process dies.
class TemporaryFolder {
 public:
  /// In `parent`, or else where the system keeps such things.
  explicit TemporaryFolder(const std::filesystem::path& parent = {});

  const std::filesystem::path& path() const { return cleanup_.path(); }

 private:
  Cleanup cleanup_;
};

}  // namespace graft
