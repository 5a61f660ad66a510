// What Graft stores in a model's metadata, so that running it needs no options.
// docs/formats.md has the format.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graft/nms.h"
#include "graph/model.h"
#include "image/letterbox.h"
#include "passes/inputs.h"

namespace graft::detect {

inline constexpr int64_t kLargestSide = 1 << 15;

struct Settings {
  image::Preprocess preprocess;
  /// Set if the user chose the size, or Ultralytics stored it.
  std::optional<passes::ImageSize> imageSize;
  std::string head;
  /// Empty once NMS has replaced the head.
  std::string headTensor;
  /// Stored with NMS, which hides it; otherwise 0.
  int64_t classes = 0;
  std::optional<NmsOptions> nms;
  /// Whether the model holds settings of ours; if not, the above are defaults.
  bool stored = false;
};

/// "letterbox", "yolox" or "yolox-legacy".
image::Preprocess preprocessNamed(std::string_view name);

/// Throws if the entry is damaged or of a newer version.
Settings readSettings(const graph::Model& model);
void writeSettings(graph::Model& model, const Settings& settings);

}  // namespace graft::detect
