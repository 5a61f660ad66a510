// One reader for each library's JSON file. Each gives nothing if the file is of another kind, and
// throws Error or a JSON exception if it cannot be used.
#pragma once

#include <nlohmann/json.hpp>

#include "load/preprocess/picture_config.h"

namespace graft::load {

/// preprocessor_config.json. `model` is the config.json beside it, or an empty object.
std::optional<PictureConfig> readHuggingFace(const nlohmann::json& processor,
                                             const nlohmann::json& model);

/// timm's config.json, or its `pretrained_cfg` alone.
std::optional<PictureConfig> readTimm(const nlohmann::json& config, image::Size input);

/// A list of three numbers or of one, or one number, times `unit`.
image::PerChannel colourOf(const nlohmann::json& values, double unit);
/// Throws unless it is an integer that can be a side of the input.
int64_t sideOf(const nlohmann::json& value);
/// From a list, or from an object whose keys are the class numbers.
detect::Names namesOf(const nlohmann::json& labels);

}  // namespace graft::load
