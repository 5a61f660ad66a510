// Where Graft's own files are. They are found from the running code, so an installation may move.
#pragma once

#include <filesystem>
#include <vector>

namespace graft::runtime {

/// The folder that holds Graft's bin/, lib/ and share/.
std::filesystem::path installation();

/// libgraft_ops: GRAFT_OPS_LIBRARY, else that of the installation.
std::filesystem::path opsLibrary();

/// libgraft_engine: the one beside that, else that of the installation.
std::filesystem::path engineLibrary();

/// The user's libraries of ops, which each session of this process gets too.
void addUserOpLibrary(const std::filesystem::path& file);
std::vector<std::filesystem::path> userOpLibraries();

}  // namespace graft::runtime
