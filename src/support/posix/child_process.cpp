#include "support/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

namespace graft {

struct ChildProcess::State {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> log{std::tmpfile(), std::fclose};
  int socket = -1;
  pid_t id = -1;
};

ChildProcess::ChildProcess(const std::vector<std::string>& words, Stream stream)
    : state_(std::make_unique<State>()) {
  constexpr int kBufferBytes = 4 << 20;
  std::array<int, 2> ends{};  // unlike a pipe, a socket can be written without a risk of SIGPIPE
  if (!state_->log || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof(int));
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  const bool reads = stream == Stream::kFromOutput;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], reads ? STDOUT_FILENO : STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, reads ? STDIN_FILENO : STDOUT_FILENO, "/dev/null",
                                   O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, fileno(state_->log.get()), STDERR_FILENO);
  const int failure =
      posix_spawnp(&state_->id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (failure != 0) {
    close(ends[0]);
    throw std::system_error(failure, std::generic_category());
  }
  state_->socket = ends[0];
}

ChildProcess::~ChildProcess() {
  if (state_->id > 0) kill(state_->id, SIGKILL);
  finish();
}

bool ChildProcess::read(std::span<uint8_t> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = recv(state_->socket, bytes.data(), bytes.size(), MSG_WAITALL);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool ChildProcess::write(std::span<const uint8_t> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = send(state_->socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool ChildProcess::finish() {
  if (state_->id <= 0) return false;
  close(std::exchange(state_->socket, -1));
  int status = -1;
  while (waitpid(state_->id, &status, 0) < 0 && errno == EINTR) {
  }
  state_->id = -1;
  return status == 0;
}

std::string ChildProcess::log() const {
  std::string text(1 << 20, '\0');
  text.resize(std::max<ssize_t>(pread(fileno(state_->log.get()), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace graft
