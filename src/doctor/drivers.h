// Asks the drivers for their GPUs.
#pragma once

#include <optional>

#include "graft/doctor_types.h"

namespace graft::doctor {

struct Driver {
  GpuDriver report;
  /// The major version in `supports`.
  int major = 0;
  /// Of the newest NVIDIA GPU: 75 for compute capability 7.5.
  int capability = 0;
};

/// `file` is libcuda, or empty if there is none.
Driver nvidiaDriver(const std::filesystem::path& file);

/// Why it cannot run a build for this major version of CUDA.
std::optional<Finding> nvidiaFault(const Driver& driver, int cuda);

/// `file` is HIP's runtime, or empty.
Driver amdDriver(const std::filesystem::path& file);

}  // namespace graft::doctor
