#pragma once

#include <cstdint>
#include <string_view>

namespace graft {

/// An execution provider of ONNX Runtime. What it cannot run goes to the CPU, and from TensorRT
/// first to CUDA. One that does not load is an error.
enum class Provider : uint8_t { kCpu, kCuda, kTensorRt, kRocm, kMigraphx };

/// "cpu", "cuda", "tensorrt", "rocm" or "migraphx".
std::string_view nameOf(Provider provider);
/// Throws Error for any other name.
Provider providerNamed(std::string_view name);

}  // namespace graft
