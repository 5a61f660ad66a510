// The files in which training libraries write down a model's pre-processing.
#pragma once

#include <filesystem>
#include <optional>

#include "detect/names.h"
#include "image/preprocess.h"
#include "passes/text_models.h"

namespace graft::load {

struct PictureConfig {
  image::Preprocess preprocess;
  /// The input's size, and the class names, where the file has them.
  std::optional<image::Size> size;
  detect::Names names;
  std::filesystem::path file;
  std::optional<passes::TextBoxRules> textBoxes;
};

/// Reads such a file, or the one in a folder. `input` is the model's size, with kDynamic for a side
/// that is open. Throws if there is no pre-processing that Graft can do exactly.
PictureConfig readPictureConfig(const std::filesystem::path& path, image::Size input,
                                Warnings& warnings);

/// The same for a file beside `model`. One that cannot be used, or is for another size and so
/// perhaps for another model, gives a warning.
std::optional<PictureConfig> findPictureConfig(const std::filesystem::path& model,
                                               image::Size input, Warnings& warnings);

}  // namespace graft::load
