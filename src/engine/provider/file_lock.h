// A lock between processes, which the system lifts when its holder dies.
#pragma once

#include <cerrno>
#include <filesystem>

#ifdef _WIN32
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#endif

namespace graft::engine {

/// It also excludes the other locks of this process. The file is made if it is missing.
class FileLock {
 public:
  FileLock(const std::filesystem::path& file, bool wait) {
#ifdef _WIN32
    file_ = CreateFileW(file.c_str(), GENERIC_WRITE, FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                        OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
    OVERLAPPED start{};
    held_ = LockFileEx(file_, LOCKFILE_EXCLUSIVE_LOCK | (wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY), 0,
                       1, 0, &start) != 0;
#else
    file_ = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    do {
      held_ = flock(file_, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0;
    } while (!held_ && errno == EINTR);
#endif
  }

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  ~FileLock() {
#ifdef _WIN32
    UnlockFile(file_, 0, 0, 1, 0);  // closing lifts it only some time later
    CloseHandle(file_);
#else
    flock(file_, LOCK_UN);  // a forked child would keep it
    ::close(file_);
#endif
  }

  /// False if another holds it, or if the file system has no locks.
  explicit operator bool() const { return held_; }

 private:
#ifdef _WIN32
  HANDLE file_;
#else
  int file_;
#endif
  bool held_ = false;
};

}  // namespace graft::engine
