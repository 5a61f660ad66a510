// From a row of the network's output to a detection in the picture.
#include <algorithm>
#include <cmath>

#include "image/mask.h"
#include "predict/predictor.h"

namespace graft::predict {
namespace {

// The two sides are scaled as vectors, since a stretch differs along x and y.
RotatedBox unplaced(const detect::Row& row, const image::Placement& at) {
  const float angle = row.extras.at(0);
  const float cos = std::cos(angle);
  const float sin = std::sin(angle);
  return {(row.box[0] - static_cast<float>(at.left)) / at.scaleX,
          (row.box[1] - static_cast<float>(at.top)) / at.scaleY,
          row.box[2] * std::hypot(cos / at.scaleX, sin / at.scaleY),
          row.box[3] * std::hypot(sin / at.scaleX, cos / at.scaleY),
          std::atan2(sin / at.scaleY, cos / at.scaleX)};
}

std::array<float, 4> boundsOf(const RotatedBox& box) {
  const float cos = std::abs(std::cos(box.angle));
  const float sin = std::abs(std::sin(box.angle));
  const float across = (box.width * cos + box.height * sin) / 2;
  const float down = (box.width * sin + box.height * cos) / 2;
  return {box.x - across, box.y - down, box.x + across, box.y + down};
}

}  // namespace

// An array is its own picture. Without a picture among the inputs, prototypes are a quarter of one.
image::Frame Predictor::frameOf(const Prepared& image, const Tensor* prototypes) const {
  int64_t height = prototypes != nullptr ? 4 * prototypes->shape()[2] : 0;
  int64_t width = prototypes != nullptr ? 4 * prototypes->shape()[3] : 0;
  if (const passes::Input* input = inputs.image()) {
    const Shape& shape = image.feeds.at(input->name).shape();
    height = shape[image::heightAxis(shape)];
    width = shape[image::heightAxis(shape) + 1];
  }
  const auto w = static_cast<int>(width);
  const auto h = static_cast<int>(height);
  if (image.placement) return {*image.placement, image.width, image.height, w, h};
  return {{0, 0, w, h, 1, 1}, w, h, w, h};
}

std::string Predictor::nameOfClass(int label) const {
  return label >= 0 && label < std::ssize(names) ? names[label] : std::to_string(label);
}

Detection Predictor::toDetection(const detect::Row& row, const Prepared& image,
                                 const Tensor* prototypes) const {
  const image::Frame frame = frameOf(image, prototypes);
  const image::Placement& at = frame.placement;
  const auto x = [&](float value) { return (value - static_cast<float>(at.left)) / at.scaleX; };
  const auto y = [&](float value) { return (value - static_cast<float>(at.top)) / at.scaleY; };
  const std::array size = {static_cast<float>(frame.width), static_cast<float>(frame.height)};

  const auto label = static_cast<int>(row.label);
  Detection detection{{x(row.box[0]), y(row.box[1]), x(row.box[2]), y(row.box[3])},
                      row.score,
                      label,
                      nameOfClass(label)};
  if (head.extras.task == Task::kClassify) detection.box = {0, 0, size[0], size[1]};
  if (head.isRotated()) detection.box = boundsOf(detection.rotated.emplace(unplaced(row, at)));
  for (size_t i = 0; image.placement && i < detection.box.size(); ++i) {
    detection.box[i] = std::clamp(detection.box[i], 0.0F, size[i % 2]);
  }
  const auto each = static_cast<size_t>(head.extras.perKeypoint);
  for (size_t i = 0; each > 0 && i + each <= row.extras.size(); i += each) {
    detection.keypoints.push_back(
        {x(row.extras[i]), y(row.extras[i + 1]), each == 3 ? row.extras[i + 2] : 1});
  }
  if (prototypes != nullptr) {
    detection.mask = image::makeMask(*prototypes, row.extras, detection.box, frame);
  }
  return detection;
}

}  // namespace graft::predict
