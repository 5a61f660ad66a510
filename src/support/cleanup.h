#pragma once

#include <filesystem>
#include <memory>

namespace graft {

/// Removes a temporary file or folder when it is destroyed, or when the process dies first.
///
/// A library may not take its host's signals, and no handler sees SIGKILL. So a small child process
/// waits for this one to end. Where none can be started, only the destructor removes the path.
class Cleanup {
 public:
  /// Make it before the path exists, so that no moment is left uncovered.
  explicit Cleanup(const std::filesystem::path& path);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

  const std::filesystem::path& path() const { return path_; }
  /// Removes it now.
  void run() noexcept;

 private:
  struct Watcher;

  std::filesystem::path path_;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace graft
