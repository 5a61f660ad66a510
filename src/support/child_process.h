// Another program, with a stream to or from it. No shell takes part.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace graft {

class ChildProcess {
 public:
  enum class Stream : uint8_t { kFromOutput, kToInput };

  /// The first word is looked up on PATH. Throws std::system_error if it does not start.
  ChildProcess(const std::vector<std::string>& words, Stream stream);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Kills it, if it still runs.
  ~ChildProcess();

  /// Both return false if the stream ends first.
  bool read(std::span<uint8_t> bytes) const;
  bool write(std::span<const uint8_t> bytes) const;

  /// Closes the stream and waits. Returns whether it has succeeded.
  bool finish();
  /// What it has written to standard error so far; of a long text, the start.
  std::string log() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace graft
