#pragma once

#include <dlfcn.h>

#include <filesystem>

namespace graft::engine {

/// A file in the folder of this library.
inline std::filesystem::path neighbour(const char* name) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&neighbour), &self) == 0) return name;
  return std::filesystem::path(self.dli_fname).replace_filename(name);
}

}  // namespace graft::engine
