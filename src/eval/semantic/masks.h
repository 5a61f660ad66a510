// Pictures with a PNG file of class numbers for each.
#pragma once

#include "eval/data/dataset.h"

namespace graft::eval {

struct MaskedPicture {
  std::filesystem::path picture;
  std::filesystem::path mask;
};

/// `path` is a list with a picture and its mask on each line, or a folder in a usual layout.
std::vector<MaskedPicture> findMasks(const std::filesystem::path& path, const DataOptions& options,
                                     Warnings& warnings);

}  // namespace graft::eval
