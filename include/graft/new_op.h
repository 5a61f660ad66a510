#pragma once

#include <filesystem>
#include <string>

namespace graft {

/// Writes a project for one custom op, which is named after the folder. It builds, tests and
/// benchmarks without Graft. The folder must be new or empty. Returns the op's name in ONNX.
std::string newOp(const std::filesystem::path& folder);

}  // namespace graft
