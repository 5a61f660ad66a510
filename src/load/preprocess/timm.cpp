#include <algorithm>
#include <cmath>

#include "load/preprocess/readers.h"

namespace graft::load {
namespace {

image::Size timmSize(const nlohmann::json& shape) {
  return {sideOf(shape.at(1)), sideOf(shape.at(2))};
}

image::Interpolation timmInterpolation(const std::string& name) {
  const auto* found = std::ranges::find(image::kInterpolationNames, "pillow-" + name);
  if (found == image::kInterpolationNames.end()) throw badInput("'interpolation' is '{}'", name);
  return static_cast<image::Interpolation>(found - image::kInterpolationNames.begin());
}

}  // namespace

std::optional<PictureConfig> readTimm(const nlohmann::json& config, image::Size input) {
  using image::Fit;
  using image::Rounding;
  const nlohmann::json& cfg = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  if (!cfg.contains("input_size") || !cfg.contains("mean")) return std::nullopt;
  const auto has = [&](const char* key) { return cfg.contains(key) && !cfg[key].is_null(); };

  image::Size size = timmSize(cfg["input_size"]);
  float crop = has("crop_pct") ? cfg["crop_pct"].get<float>() : 0.875F;
  if (input != size && has("test_input_size") && input == timmSize(cfg["test_input_size"])) {
    size = input;
    if (has("test_crop_pct")) crop = cfg["test_crop_pct"].get<float>();
  }
  const bool square = size.height == size.width;
  image::Preprocess preprocess{
      .fit = Fit::kShortestEdge,
      .interpolation = timmInterpolation(cfg.value("interpolation", "bicubic")),
      .crop = crop,
      .sizeRounding = square ? Rounding::kDown : Rounding::kNearest,
      .cropRounding = Rounding::kNearest,
      .mean = colourOf(cfg["mean"], 255),
      .deviation = colourOf(cfg.at("std"), 255)};
  const std::string mode = has("crop_mode") ? cfg["crop_mode"].get<std::string>() : "center";
  if (mode == "squash") {
    preprocess.fit = Fit::kStretch;
  } else if (mode == "border") {
    preprocess.fit = Fit::kCentre;
    preprocess.sizeRounding = Rounding::kNearest;
    std::ranges::transform(preprocess.mean, preprocess.pad.begin(),
                           [](float mean) { return std::nearbyint(mean); });
  } else if (mode != "center") {
    throw badInput("'crop_mode' is '{}'", mode);
  }
  return PictureConfig{preprocess, size, namesOf(config.value("label_names", nlohmann::json()))};
}

}  // namespace graft::load
