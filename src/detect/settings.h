// What Graft stores in a model's metadata, so that running it needs no options.
// docs/formats.md has the format.
#pragma once

#include <optional>
#include <string_view>

#include "detect/head.h"
#include "detect/nms_plan.h"
#include "image/preprocess.h"
#include "passes/text_models.h"

namespace graft::detect {

/// The metadata key.
inline constexpr const char* kSettingsKey = "graft";

struct Settings {
  /// Unset if neither the user, a file nor an earlier conversion has said.
  std::optional<image::Preprocess> preprocess;
  /// How to find the head. With NMS inside, that is the head which NMS reads. The size is set if
  /// the user chose it, or Ultralytics stored it.
  HeadRequest head;
  /// Stored with NMS, which hides it; otherwise 0.
  int64_t classes = 0;
  std::optional<NmsRules> nms;
  /// Of a text detector, if its yml file had them.
  std::optional<passes::TextBoxRules> textBoxes;

  bool embedsPreprocess() const { return preprocess && preprocess->fit == image::Fit::kNone; }
  /// How to find the head that the model's outputs have.
  HeadRequest outputHead() const;
  /// Stores what it takes to find this head again.
  void remember(const Head& found);
};

/// The name of the pre-processing that the head, or Ultralytics' metadata, stands for. Empty for a
/// bare classifier: those are trained with all kinds.
std::string_view usualPreprocess(const graph::Model& model, const Head& head);

/// Throws if the entry is damaged or of a newer version.
Settings readSettings(const graph::Model& model);
void writeSettings(graph::Model& model, const Settings& settings);

}  // namespace graft::detect
