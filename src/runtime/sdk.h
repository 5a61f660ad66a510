// Finds ONNX Runtime's library in any of the layouts that it is shipped in.
#pragma once

#include <filesystem>

namespace graft::runtime {

/// In `where`, else in ONNXRUNTIME_DIR, else the one that Graft was installed with. Either of the
/// first two may name the library or a folder. One for this system comes before one for another.
std::filesystem::path findOrt(const std::filesystem::path& where);

}  // namespace graft::runtime
