// Says what a file is, when it is not the ONNX model that it was taken for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>

namespace graft::graph {

/// Throws, with the cause, unless the file is framed as an ONNX model. It reads only a few bytes,
/// and leaves the stream at its start.
void requireOnnx(const std::filesystem::path& path, std::istream& stream, uint64_t size);

}  // namespace graft::graph
