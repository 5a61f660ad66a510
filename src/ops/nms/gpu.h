// The NMS family's work for a GPU: one search, and the forms in which its result is written.
#pragma once

#include <functional>

#include "ops/gpu/queue.h"
#include "ops/nms/ranking.h"
#include "ops/nms/rules.h"

namespace graft::ops::nms {

/// Where the scores lie, and which are candidates. See ScoreMatrix for the objectness.
struct Scores {
  gpu::Array data;
  int64_t listStride;
  int64_t boxes;
  int64_t classes = 1;
  int64_t boxStride = 1;
  int64_t classStride = 1;
  gpu::Array objectness{};
  float threshold;
  /// All but NaN, whatever the threshold.
  bool unfiltered = false;
  bool bestClass = false;
  int64_t background = -1;
  TieOrder order = TieOrder::kBoxFirst;
};

/// Where the numbers of a box lie, `step` apart, and how box.h decodes them.
struct Boxes {
  gpu::Array data;
  int64_t listsPerImage = 1;
  int64_t imageStride;
  int64_t boxStride;
  int64_t labelStride = 0;
  int64_t step = 1;
  /// Which number that is, in an oriented box.
  int64_t angle = 4;
  bool centres = false;
  /// An oriented box is corners once decoded, not a centre and a size.
  bool turnsCorners = false;
  const float* grid = nullptr;
  gpu::Array anchors{};
  int64_t anchorStride = 0;
};

enum class Overlap : uint8_t { kUpright, kRectangles, kGaussians };

/// Greedy NMS in each of several lists: images, or classes of images.
struct Search {
  int64_t lists;
  Scores scores;
  Boxes boxes;
  Overlap overlap;
  Rules rules;
};

/// Writes `maxDetections` rows for each list, without waiting.
struct PaddedJob {
  /// Of an output: the first row's element, the distance to the next, and what pads it.
  struct Column {
    gpu::Array data{};
    int64_t pitch = 0;
    int64_t padding = 0;
  };

  /// Numbers of the input that are copied behind a box.
  struct Extras {
    int64_t from, to, count;
  };

  Search search;
  int32_t* counts = nullptr;
  Column boxes, scores, labels;
  Extras extras;
  /// If there are any, a box's number plus its label times `indexPerLabel`.
  Column indices{};
  int64_t indexPerLabel = 0;
  bool clip = false;
  bool logits = false;
};

/// Allocates an output that has this many rows.
using RowOutput = std::function<gpu::Array(int64_t rows)>;

/// Writes the last `columns` of image, class and box for each kept box.
struct ListJob {
  Search search;
  int columns;
  RowOutput output;
  /// If not negative, the output has this many rows, and nothing waits. The last real row fills the
  /// rest, or -1.
  int64_t rows = -1;
};

/// Writes image, class, keeper and box for each box that is suppressed by one above the threshold.
struct MatchJob {
  Search search;
  float threshold;
  RowOutput output;
};

struct SoftJob {
  struct Outputs {
    gpu::Array dets;
    int64_t* indices;
  };

  gpu::Array boxes, scores;
  int64_t count;
  SoftRules rules;
  std::function<Outputs(int64_t rows)> outputs;
};

}  // namespace graft::ops::nms
