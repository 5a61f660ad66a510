#pragma once

#include <span>

#include "detect/head.h"
#include "graft/detection.h"

namespace graft::eval {

/// The text of a label file of Ultralytics for this task. A classifier gets a score and a name on
/// each line.
std::string yoloLabelsOf(std::span<const Detection> detections, const detect::Extras& extras,
                         image::Size picture);

}  // namespace graft::eval
