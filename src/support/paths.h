// What std::filesystem does on POSIX, for Windows too. There, MinGW's knows no links, and turns
// \\server\share into a folder of the current drive.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace graft {

std::filesystem::path absolutePath(const std::filesystem::path& path);
/// Without "." and "..", by its text alone.
std::filesystem::path normalPath(const std::filesystem::path& path);
/// Absolute, with the links followed in the part of it that exists.
std::filesystem::path realPath(const std::filesystem::path& path);
/// The same for a file to write: on POSIX, also links to what does not exist yet are followed.
std::filesystem::path realPathToWrite(const std::filesystem::path& path);

/// A symbolic link, or a junction of Windows.
bool isLink(const std::filesystem::path& path);

/// Its device and its number there. Nothing if it does not exist.
using FileIdentity = std::pair<uint64_t, uint64_t>;
std::optional<FileIdentity> identityOf(const std::filesystem::path& path);

/// Equal for names that the system does not tell apart: Windows ignores case.
std::string comparableName(const std::filesystem::path& name);

/// What an argument with "*" or "?" stands for on Windows, whose shells leave that to the program.
/// If nothing matches, and on POSIX, it is the argument itself.
std::vector<std::filesystem::path> expandWildcards(const std::filesystem::path& argument);

}  // namespace graft
