#include "support/cleanup.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace graft {
namespace {

// A line on its input lets the watcher go; the end of its input means that we have died. It has a
// session of its own, which Ctrl-C and a kill of our group do not reach. It keeps our output open,
// so whoever reads that to its end finds the path gone.
pid_t startWatcher(const std::filesystem::path& path, int input) {
  const std::array<const char*, 6> words = {
      "sh",
      "-c",
      R"(trap '' HUP INT TERM; read -r line || command -p rm -rf -- "$1")",
      "graft-cleanup",
      path.c_str(),
      nullptr};
  const std::array<char*, 1> environment = {nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  pid_t watcher = -1;
  const bool started = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
                       posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID) == 0 &&
                       posix_spawn(&watcher, "/bin/sh", &actions, &attributes,
                                   const_cast<char* const*>(words.data()), environment.data()) == 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return started ? watcher : -1;
}

}  // namespace

struct Cleanup::Watcher {
  pid_t id;
  int socket;
};

Cleanup::Cleanup(const std::filesystem::path& path) : path_(std::filesystem::absolute(path)) {
  std::array<int, 2> ends{};  // unlike a pipe, a socket can be written without a risk of SIGPIPE
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  watcher_ = std::make_unique<Watcher>(Watcher{startWatcher(path_, ends[1]), ends[0]});
  close(ends[1]);
}

Cleanup::~Cleanup() { run(); }

void Cleanup::run() noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  const std::unique_ptr<Watcher> watcher = std::move(watcher_);
  if (!watcher) return;
  send(watcher->socket, "\n", 1, MSG_NOSIGNAL);
  close(watcher->socket);
  while (watcher->id > 0 && waitpid(watcher->id, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace graft
