#pragma once

#include <span>

#include "graft/detection.h"
#include "graft/task.h"
#include "image/font.h"
#include "image/image.h"

namespace graft::predict {

/// A matte is shown as the picture's foreground on white.
void drawDetections(image::Image& picture, std::span<const Detection> detections, Task task,
                    image::Font& font);

}  // namespace graft::predict
