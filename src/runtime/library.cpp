#include "runtime/library.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "support/error.h"

namespace graft::runtime {
namespace fs = std::filesystem;
namespace {

constexpr uint32_t kApiVersion = 17;

fs::path fromEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// pip wheels have only the fully versioned name; the shortest name is the SDK's own choice.
fs::path libraryIn(const fs::path& folder) {
  fs::path best;
  std::error_code code;
  for (const auto& entry : fs::directory_iterator(folder, code)) {
    if (entry.path().filename().string().starts_with("libonnxruntime.so") &&
        entry.is_regular_file(code) && (best.empty() || entry.path() < best)) {
      best = entry.path();
    }
  }
  return best;
}

fs::path locate(const fs::path& given) {
  const char* source = "--ort";
  fs::path where = given;
  if (where.empty()) where = fromEnvironment(source = "ONNXRUNTIME_DIR");
  if (where.empty()) return GRAFT_DEFAULT_ORT;
  if (fs::is_regular_file(where)) return fs::absolute(where);
  for (const char* below : {"", "lib", "lib64", "capi", "onnxruntime/capi"}) {
    if (const fs::path file = libraryIn(where / below); !file.empty()) return fs::absolute(file);
  }
  throw badInput("there is no ONNX Runtime at {}, which {} names", where.string(), source)
      .expected("libonnxruntime.so, or a folder that has it at its top, in lib/ or in capi/");
}

Library open(const fs::path& file) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw badInput("ONNX Runtime cannot be loaded: {}", dlerror())
        .hint("name another with --ort PATH or ONNXRUNTIME_DIR");
  }
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"));
  if (entry == nullptr) {
    throw badInput("{} is not ONNX Runtime: it lacks OrtGetApiBase", file.string());
  }

  Library library{entry()->GetApi(kApiVersion), nullptr, entry()->GetVersionString()};
  if (library.api == nullptr) {
    throw badInput("{} is too old", file.string()).found(library.version).expected("1.17 or later");
  }
  // ORT would log each error that it also returns.
  if (OrtStatus* status =
          library.api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "graft", &library.environment)) {
    const std::string cause = library.api->GetErrorMessage(status);
    library.api->ReleaseStatus(status);
    throw badInput("ONNX Runtime {} does not start: {}", library.version, cause);
  }
  library.api->ReleaseStatus(library.api->DisableTelemetryEvents(library.environment));
  return library;
}

}  // namespace

const Library& loadLibrary(const fs::path& where) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<fs::path, Library>;  // outlives sessions in static objects
  const fs::path file = locate(where);
  const std::scoped_lock lock(mutex);
  const auto found = loaded.find(file);
  return found != loaded.end() ? found->second : loaded.emplace(file, open(file)).first->second;
}

fs::path opsLibrary() {
  fs::path file = fromEnvironment("GRAFT_OPS_LIBRARY");
  if (file.empty()) {
    file = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/libgraft_ops.so";
  }
  if (!fs::is_regular_file(file)) {
    throw badInput("Graft's op library is not at {}", file.string())
        .hint("set GRAFT_OPS_LIBRARY to the path of libgraft_ops.so");
  }
  return fs::absolute(file);
}

fs::path engineLibrary() { return opsLibrary().replace_filename("libgraft_engine.so"); }

}  // namespace graft::runtime
