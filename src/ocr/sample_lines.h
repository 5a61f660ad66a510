// The samples of a recogniser: lines of text, cut from the user's pictures.
#pragma once

#include "ocr/line_detector.h"

namespace graft::ocr {

/// Replaces the pictures among the recogniser's samples by up to `limit` lines from them, as
/// arrays. Without a detector, each picture must be one line. Throws if there is none.
void cutSampleLines(load::LoadedModel& recogniser, const LineDetector* detector, size_t limit);

}  // namespace graft::ocr
