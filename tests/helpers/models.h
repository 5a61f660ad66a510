#pragma once

#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <string>

#include "graft/error.h"

namespace graft::test {

/// From ONNX's text form. The graph alone is enough; it gets opset 17 and our domains.
onnx::ModelProto parseModel(const std::string& text);

void writeBytes(const std::filesystem::path& path, std::string_view bytes);
std::string readBytes(const std::filesystem::path& path);

inline std::filesystem::path sourceFile(const char* name) {
  return std::filesystem::path(GRAFT_SOURCE_DIR) / name;
}

/// Matches a function that throws an Error whose text holds `part`.
inline auto failsWith(const std::string& part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

}  // namespace graft::test
