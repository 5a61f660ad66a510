// What Graft stores in a model's metadata, so that running it needs no options.
// docs/formats.md has the format.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "detect/head.h"
#include "detect/nms_plan.h"
#include "image/letterbox.h"

namespace graft::detect {

/// The metadata key.
inline constexpr const char* kSettingsKey = "graft";

inline constexpr int64_t kLargestSide = 1 << 15;

struct Settings {
  /// Unset unless the model holds settings of ours.
  std::optional<image::Preprocess> preprocess;
  /// How to find the head. With NMS inside, that is the head which NMS reads. The size is set if
  /// the user chose it, or Ultralytics stored it.
  HeadRequest head;
  /// Stored with NMS, which hides it; otherwise 0.
  int64_t classes = 0;
  std::optional<NmsRules> nms;

  /// How to find the head that the model's outputs have.
  HeadRequest outputHead() const;
  /// Stores what it takes to find this head again.
  void remember(const Head& found);
};

struct NamedPreprocess {
  std::string_view name;
  image::Preprocess preprocess;
};

std::span<const NamedPreprocess> preprocessings();
/// Throws, with the choices, for an unknown name.
image::Preprocess preprocessNamed(std::string_view name);
std::string_view placementName(image::Fit fit);

/// The pre-processing that is usual for this head in this model.
std::string_view usualPreprocess(const graph::Model& model, const Head& head);

/// Throws if the entry is damaged or of a newer version.
Settings readSettings(const graph::Model& model);
void writeSettings(graph::Model& model, const Settings& settings);

}  // namespace graft::detect
