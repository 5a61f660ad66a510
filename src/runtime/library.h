// Finds and loads ONNX Runtime, and finds our op library.
#pragma once

#include <filesystem>
#include <string>

struct OrtApi;
struct OrtEnv;

namespace graft::runtime {

/// A loaded ONNX Runtime. It stays loaded until the process ends.
struct Library {
  const OrtApi* api;
  OrtEnv* environment;
  std::string version;
};

/// Loads ORT from `where`, else from ONNXRUNTIME_DIR, else the one that Graft was built with.
/// Either of the first two may name the library or a folder that holds it.
const Library& loadLibrary(const std::filesystem::path& where = {});

/// libgraft_ops: GRAFT_OPS_LIBRARY, else the one in ../lib from this program.
std::filesystem::path opsLibrary();

/// libgraft_engine, which lies beside it.
std::filesystem::path engineLibrary();

}  // namespace graft::runtime
