// How an op hands its work to a GPU. A family's gpu.h has a struct for each kind of job, with sizes
// that are checked already, and its .cu files define run() for them. None of that needs ORT.
#pragma once

#include <functional>
#include <memory>

#include "ops/gpu/array.h"

namespace graft::ops::gpu {

/// kCpu stands for the emulator, which runs the GPU's source on the CPU for the tests.
using op::Device;

/// Memory on the device. It may be dropped while work on the queue's stream still uses it.
template <class T>
using Scratch = std::unique_ptr<T, std::function<void(void*)>>;

struct Queue {
  void* stream;
  std::function<Scratch<void>(int64_t bytes)> allocate;

  template <class T>
  Scratch<T> scratch(int64_t count) const {
    Scratch<void> memory = allocate(count * int64_t{sizeof(T)});
    return {static_cast<T*>(memory.release()), std::move(memory.get_deleter())};
  }
};

template <Device kDevice, class Job>
void run(const Queue& queue, const Job& job);

}  // namespace graft::ops::gpu
