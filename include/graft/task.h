#pragma once

#include <cstdint>
#include <string_view>

namespace graft {

/// What a model finds in a picture.
enum class Task : uint8_t {
  kDetect,
  kSegment,
  kPose,
  kOriented,
  kClassify,
  kText,
  kSemantic,
  kRaw
};

/// Ultralytics' words: "detect", "segment", "pose", "obb" or "classify". Or "text"; "semantic"; or
/// "raw" for outputs that are not decoded.
std::string_view nameOf(Task task);

}  // namespace graft
