// What the test needs of a GPU, or of the emulator.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ops/gpu/queue.h"

namespace graft::test {

using op::Device;

struct Machine {
  Device device;
  std::string name;
  /// Not the default stream, so that work which is launched elsewhere shows.
  void* stream;
  std::function<std::shared_ptr<void>(size_t bytes)> allocate;
  /// In either direction, after the work on the stream.
  std::function<void(void* to, const void* from, size_t bytes)> copy;
  /// Waits for the stream, and throws if a kernel has failed.
  std::function<void()> finish;
};

/// Throws, with the cause, if there is none.
template <Device kDevice>
Machine openMachine();

}  // namespace graft::test
