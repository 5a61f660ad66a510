#include "helpers/models.h"

#include <onnx/defs/parser.h>

#include <fstream>
#include <stdexcept>

#include "support/files.h"

// ORT's CPU detection leaks 32 bytes once. LeakSanitizer calls this function by its name.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:cpuinfo_*_linux_init"; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace graft::test {

onnx::ModelProto parseModel(const std::string& text) {
  const std::string whole =
      R"(<ir_version: 8, opset_import: ["" : 17, "ai.graft" : 1, "TRT" : 1]>)" + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return model;
}

void writeBytes(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string readBytes(const std::filesystem::path& path) { return readFile(path, UINT64_MAX); }

}  // namespace graft::test
