#include "graft/op_library.h"

#include "runtime/installation.h"
#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/shared_library.h"

namespace graft {

void loadOpLibrary(const std::filesystem::path& file) {
  sizeOfFile(file);
  const std::filesystem::path path = realPath(file);
  for (const auto& ours : {runtime::opsLibrary(), runtime::engineLibrary()}) {
    if (path.filename() == ours.filename()) return;
  }
  const SharedLibrary library(path);
  if (!library) throw badInput("{} does not load", file.string()).found(library.error());
  if (library.find<void()>("RegisterCustomOps") == nullptr) {
    throw badInput("{} is no library of ops for ONNX Runtime", file.string())
        .expected("one that exports RegisterCustomOps");
  }
  runtime::addUserOpLibrary(path);
}

}  // namespace graft
