// The calls that differ between systems; posix/ and windows/ have them. Text is UTF-8 on both.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

namespace graft {

// Those on files set errno when they fail.

/// For writing. Fails if it exists.
std::FILE* createNew(const std::filesystem::path& path);
/// A file that goes when it is closed or the process dies, unless giveName() comes first. Null
/// where that cannot be done, as on NFS or without /proc.
std::FILE* createUnnamed(const std::filesystem::path& folder);
/// Windows replaces a file of that name; POSIX fails with EEXIST.
bool giveName(std::FILE* file, const std::filesystem::path& path);
void setPermissions(std::FILE* file, std::filesystem::perms permissions);
bool reachesDisk(std::FILE* file);
bool createPrivateFolder(const std::filesystem::path& path);

/// Whether standard error is a terminal that takes escape sequences. On Windows, it turns them on.
bool prepareTerminal();
/// The standard streams pass bytes as they are, without CR LF.
void useBinaryStreams();
/// The program's arguments after its name. On Windows, `argv` has lost what the code page lacks.
std::vector<std::string> argumentsOf(int argc, char** argv);

/// ".graft-", random digits and ".tmp".
std::filesystem::path temporaryNameIn(const std::filesystem::path& folder);

}  // namespace graft
