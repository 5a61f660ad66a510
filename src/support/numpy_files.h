#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace graft {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Whether the name ends in .npy or .npz.
bool isNumpyFile(const std::filesystem::path& path);

/// The one array of a .npy file, without a name, or those of a .npz file.
std::vector<NamedTensor> readNumpyFile(const std::filesystem::path& path);

/// Throws for a type that NumPy does not have.
void writeNpz(const std::filesystem::path& path, std::span<const NamedTensor> arrays);

}  // namespace graft
