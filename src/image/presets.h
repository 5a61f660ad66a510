// The pre-processings that --preprocess knows by name.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "image/preprocess.h"

namespace graft::image {

inline constexpr PerChannel kImageNetMean = {123.675F, 116.28F, 103.53F};
inline constexpr PerChannel kImageNetDeviation = {58.395F, 57.12F, 57.375F};
inline constexpr PerChannel kClipMean = {122.77094F, 116.74601F, 104.093735F};
inline constexpr PerChannel kClipDeviation = {68.50053F, 66.63216F, 70.323166F};
/// As both the mean and the deviation, this gives values from -1 to 1.
inline constexpr PerChannel kMidGrey = {127.5F, 127.5F, 127.5F};

struct Preset {
  std::string_view name;
  /// For the manual.
  std::string_view usedBy;
  Preprocess preprocess;
  /// For a model that leaves its size open and stores none.
  std::optional<Size> size;
};

std::span<const Preset> presets();
/// With commas.
std::string presetNames();
/// Throws, with the choices, for an unknown name.
const Preset& presetNamed(std::string_view name);

}  // namespace graft::image
