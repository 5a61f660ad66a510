// Collects pictures, or their tiles, and runs them a batch at a time.
#pragma once

#include "predict/frames.h"
#include "predict/predictor.h"
#include "predict/tiles.h"

namespace graft::predict {

class Batcher {
 public:
  /// `schedule` may be null. The times of the stages are added to `summary`.
  Batcher(const Predictor& predictor, const Schedule* schedule, RunSummary& summary)
      : predictor_(predictor), schedule_(schedule), summary_(summary) {}

  /// `whole` is the picture, prepared. For an array, the picture is empty.
  void add(ImageView picture, Prepared whole);
  /// The detections of each that was added.
  std::vector<std::vector<Detection>> finish();

 private:
  void push(Prepared image);
  void flush();

  const Predictor& predictor_;
  const Schedule* schedule_;
  RunSummary& summary_;
  std::vector<Prepared> waiting_;
  std::vector<std::vector<Window>> windows_;
  std::vector<std::vector<Detection>> found_;
};

}  // namespace graft::predict
