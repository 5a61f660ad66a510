#pragma once

#include <filesystem>

namespace graft {

/// From now on, each model that Graft runs in this process may use the custom ops of this library,
/// beside Graft's own. Throws Error if it is no library of ops for ONNX Runtime.
void loadOpLibrary(const std::filesystem::path& file);

}  // namespace graft
