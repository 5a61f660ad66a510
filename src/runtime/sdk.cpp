#include "runtime/sdk.h"

#include <algorithm>
#include <cctype>

#include "runtime/installation.h"
#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/shared_library.h"

namespace graft::runtime {
namespace fs = std::filesystem;
namespace {

#if defined(__aarch64__) || defined(_M_ARM64)
constexpr const char* kProcessor = "arm64";
#else
constexpr const char* kProcessor = "x64";
#endif

// cmake/FindOnnxRuntime.cmake has the same list.
std::vector<std::string> libraryFolders(bool windows) {
  const std::string tree = windows ? "windows-x64/lib" : "linux/lib";
  return {".",
          "lib",
          "lib64",
          "bin",
          "Library/bin",  // archives and conda
          tree,
          "onnxruntime-gpu/" + tree,  // RapidOCR
          "capi",
          "onnxruntime/capi",
          "Lib/site-packages/onnxruntime/capi",  // pip
          "lib/python3*/site-packages/onnxruntime/capi",
          fmt::format("runtimes/{}-{}/native", windows ? "win" : "linux", kProcessor)};  // NuGet
}

// NuGet's .Gpu package holds nothing. It pulls in one for each system, which lies beside it: as
// NAME.VERSION in a project, and as name/VERSION in the cache.
fs::path nugetPart(const fs::path& folder, bool windows) {
  const std::string text = folder.string();
  for (const std::string name : {"OnnxRuntime.Gpu", "onnxruntime.gpu"}) {
    const size_t at = text.rfind(name);
    if (at == std::string::npos) continue;
    std::string system = windows ? ".Windows" : ".Linux";
    if (name[0] == 'o') system[1] = static_cast<char>(std::tolower(system[1]));
    return std::string(text).insert(at + name.size(), system);
  }
  return folder;
}

fs::path libraryUnder(const fs::path& folder, bool windows) {
  // pip wheels have only the fully versioned name; the shortest name is the SDK's own choice.
  const std::string name = libraryFileName("onnxruntime", windows) + (windows ? "" : "*");
  for (const fs::path& root : {folder, nugetPart(folder, windows)}) {
    for (const std::string& below : libraryFolders(windows)) {
      for (const fs::path& file : glob(root, fs::path(below) / name)) {
        if (std::error_code code; fs::is_regular_file(file, code)) return file;
      }
    }
  }
  return {};
}

// It may be a link, and ORT looks for its providers beside the name that it was loaded by.
fs::path installedOrt() {
  const fs::path file = libraryUnder(installation() / "lib/graft", kOnWindows);
  if (!file.empty()) return realPath(file);
  throw badInput("ONNX Runtime is not installed with Graft")
      .hint(
          "`pip install onnxruntime` or onnxruntime-gpu, 1.19 or later; or name one with --ort "
          "PATH or ONNXRUNTIME_DIR");
}

}  // namespace

fs::path findOrt(const fs::path& where) {
  const char* source = where.empty() ? "ONNXRUNTIME_DIR" : "--ort";
  const fs::path given = where.empty() ? fs::path(environmentValue(source)) : where;
  if (given.empty()) return installedOrt();
  if (std::error_code code; fs::is_regular_file(given, code)) return absolutePath(given);
  for (const bool windows : {kOnWindows, !kOnWindows}) {
    const fs::path file = libraryUnder(absolutePath(given), windows);
    if (!file.empty()) return file;
  }
  throw badInput("there is no ONNX Runtime at {}, which {} names", given.string(), source)
      .expected(
          "its library, an unpacked archive, wheel or NuGet package, or a conda or Python "
          "environment");
}

}  // namespace graft::runtime
