#include "predict/drawing.h"

#include "image/draw.h"
#include "support/text.h"

namespace graft::predict {
namespace {

image::LabelledBox shapesOf(const Detection& detection, std::string label) {
  constexpr float kVisible = 0.5F;
  image::LabelledBox shapes{detection.box, detection.classId, std::move(label)};
  if (detection.mask) shapes.mask = &*detection.mask;
  for (const Keypoint& point : detection.keypoints) {
    shapes.keypoints.push_back(
        point.score > kVisible ? std::optional(image::Point{point.x, point.y}) : std::nullopt);
  }
  if (detection.rotated) shapes.polygon = image::cornersOf(*detection.rotated);
  return shapes;
}

void whitenBackground(image::Image& picture, std::span<const uint8_t> alpha) {
  uint8_t* pixel = picture.pixel(0, 0);
  for (const int opacity : alpha) {
    for (int c = 0; c < 3; ++c, ++pixel) {
      *pixel = static_cast<uint8_t>((*pixel * opacity + 255 * (255 - opacity) + 127) / 255);
    }
  }
}

bool isBackground(const Detection& detection, Task task) {
  return task == Task::kSemantic && detection.classId == 0 &&
         (detection.name == "0" ||
          lowerCase(detection.name).find("background") != std::string::npos);
}

}  // namespace

void drawDetections(image::Image& picture, std::span<const Detection> detections, Task task,
                    image::Font& font) {
  std::vector<image::LabelledBox> boxes;
  for (const Detection& detection : detections) {
    if (!detection.alpha.empty()) return whitenBackground(picture, detection.alpha);
    if (isBackground(detection, task)) continue;
    const std::string name =
        font.covers(detection.name) ? detection.name : fmt::format("class {}", detection.classId);
    boxes.push_back(shapesOf(detection, fmt::format("{} {:.2f}", name, detection.score)));
    boxes.back().outlined = task != Task::kSemantic;
    if (task == Task::kClassify) break;
  }
  image::drawBoxes(picture, boxes, font);
}

}  // namespace graft::predict
