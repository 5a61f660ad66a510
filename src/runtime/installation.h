// Where Graft's own files are. They are found from the running code, so an installation may move.
#pragma once

#include <filesystem>

namespace graft::runtime {

/// The folder that holds Graft's bin/, lib/ and share/.
std::filesystem::path installation();

/// libgraft_ops: GRAFT_OPS_LIBRARY, else that of the installation.
std::filesystem::path opsLibrary();

/// libgraft_engine: the one beside that, else that of the installation.
std::filesystem::path engineLibrary();

}  // namespace graft::runtime
