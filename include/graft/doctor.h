// Why ONNX Runtime, CUDA, cuDNN, TensorRT or ROCm will not load.
#pragma once

#include <string_view>
#include <vector>

#include "graft/doctor_types.h"

namespace graft {

/// Reads the files, and then loads those that should load into this process.
DoctorReport diagnose(const DoctorOptions& options = {});

/// The cause and the fix for each known error message in a text.
std::vector<Finding> explain(std::string_view log);

}  // namespace graft
