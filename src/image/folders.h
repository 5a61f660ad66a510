#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "support/error.h"

namespace graft::image {

/// By its extension. That is true of some formats that we cannot decode.
bool isPictureName(const std::filesystem::path& file);

/// The pictures in and below a folder, as sorted paths relative to it. GIF, HEIF and other common
/// formats that we cannot decode are listed too, so that they get an error. The remaining files,
/// apart from text and labels, are counted in `warnings`. Hidden entries and the folder `except`
/// are left out. Throws if there is no picture.
std::vector<std::string> picturesBelow(const std::filesystem::path& folder,
                                       const std::filesystem::path& except = {},
                                       Warnings* warnings = nullptr);

/// Adds the warnings of picturesBelow() for those of the paths that are folders.
void warnOfSkippedFiles(std::span<const std::filesystem::path> paths, Warnings& warnings);

}  // namespace graft::image
