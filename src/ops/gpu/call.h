// From a call of ORT to the GPU kernels.
#pragma once

#include <cstdlib>
#include <cstring>

#include "graft/op.h"
#include "ops/gpu/queue.h"

namespace graft::ops::gpu {

#ifdef GRAFT_WITH_EMULATOR
inline constexpr bool kWithEmulator = true;
#else
inline constexpr bool kWithEmulator = false;
#endif

/// A kernel that derives from it must hand every call for which serves() holds to launch().
struct AnyDevice {
  static constexpr bool kRunsOnGpu = true;
};

/// In a build with the emulator, GRAFT_EMULATE_GPU gives it the CPU provider's calls.
inline bool emulating() {
  static const bool asked = kWithEmulator && std::getenv("GRAFT_EMULATE_GPU") != nullptr;
  return asked;
}

inline bool serves(const op::Call& call) { return call.device() != Device::kCpu || emulating(); }

template <class Job>
void launch(const op::Call& call, const Job& job) {
  const Queue queue{call.stream(), [&](int64_t bytes) {
                      op::Scratch<char> memory = call.scratch<char>(bytes);
                      if (call.device() == Device::kCpu) std::memset(memory.get(), 0xFF, bytes);
                      return Scratch<void>(memory.release(), memory.get_deleter());
                    }};
  if constexpr (op::kWithCuda) {
    if (call.device() == Device::kCuda) run<Device::kCuda>(queue, job);
  }
  if constexpr (op::kWithHip) {
    if (call.device() == Device::kHip) run<Device::kHip>(queue, job);
  }
  if constexpr (kWithEmulator) {
    if (call.device() == Device::kCpu) run<Device::kCpu>(queue, job);
  }
}

}  // namespace graft::ops::gpu
