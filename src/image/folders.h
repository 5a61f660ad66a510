#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace graft::image {

/// The pictures in and below a folder, as sorted paths relative to it. Pictures in formats that we
/// cannot decode are listed too, so that they get an error and are not passed over in silence.
/// Hidden entries and the folder `except` are left out. Throws if there is no picture.
std::vector<std::string> picturesBelow(const std::filesystem::path& folder,
                                       const std::filesystem::path& except = {});

}  // namespace graft::image
