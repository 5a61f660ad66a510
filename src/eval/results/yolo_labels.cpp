#include "eval/results/yolo_labels.h"

#include "image/draw.h"
#include "image/mask_runs.h"
#include "support/text.h"

namespace graft::eval {
namespace {

// Empty if it has no shape to write.
std::string yoloShapeOf(const Detection& one, int64_t perKeypoint, image::Size picture) {
  std::string text;
  // Ultralytics refuses a whole picture for one number outside 0 to 1.
  const auto add = [&](double x, double y) {
    text +=
        fmt::format(" {:.6f} {:.6f}", std::clamp(x / static_cast<double>(picture.width), 0.0, 1.0),
                    std::clamp(y / static_cast<double>(picture.height), 0.0, 1.0));
  };
  if (one.mask) {
    for (const auto& [x, y] : image::outlineOf(*one.mask)) add(x, y);
  } else if (one.rotated) {
    for (const auto& [x, y] : image::cornersOf(*one.rotated)) add(x, y);
  } else {
    const auto& [left, top, right, bottom] = one.box;
    add((left + right) / 2, (top + bottom) / 2);
    add(right - left, bottom - top);
    for (const Keypoint& point : one.keypoints) {
      add(point.x, point.y);
      if (perKeypoint == 3) text += point.score > 0.5F ? " 2" : " 0";
    }
  }
  return text;
}

}  // namespace

std::string yoloLabelsOf(std::span<const Detection> detections, const detect::Extras& extras,
                         image::Size picture) {
  std::string text;
  for (const Detection& one : detections) {
    if (extras.task == Task::kClassify) {
      text += fmt::format("{:.2f} {}\n", one.score, printable(one.name));
    } else if (const std::string shape = yoloShapeOf(one, extras.perKeypoint, picture);
               !shape.empty()) {
      text += fmt::format("{}{}\n", one.classId, shape);
    }
  }
  return text;
}

}  // namespace graft::eval
