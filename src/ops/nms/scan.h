// Reads the scores of one image once, and collects those above a threshold.
#pragma once

#include <cstdint>

#include "graft/half.h"
#include "ops/nms/candidates.h"

namespace graft::ops::nms {

/// The score of (box, label) is data[box * boxStride + label * classStride]. One stride is 1.
template <class T>
struct ScoreMatrix {
  const T* data = nullptr;
  int64_t boxes = 0;
  int64_t classes = 0;
  int64_t boxStride = 0;
  int64_t classStride = 0;
  /// If set, objectness[box * boxStride] multiplies the scores of a box, and must pass the
  /// threshold itself. The threshold is then not negative.
  const T* objectness = nullptr;
  /// If set, the boxes, in four planes like the scores. Those of candidates are prefetched.
  const T* coordinates = nullptr;
};

/// Adds each box under its best class (the lowest among equals) if that scores above `threshold`.
/// T is float or Half. NaN passes no threshold and hides no other class.
template <class T>
void collectBestClass(const ScoreMatrix<T>& scores, float threshold, Candidates& out);

/// Adds every pair that scores above `threshold`, except those of the class `background`.
template <class T>
void collectAllClasses(const ScoreMatrix<T>& scores, float threshold, int64_t background,
                       Candidates& out);

}  // namespace graft::ops::nms
