// Takes pictures, arrays and the frames of videos through a task. Decoding, inference and drawing
// overlap, and the pictures in memory are bounded by the workers.
#pragma once

#include <deque>

#include "graft/run.h"
#include "image/video.h"
#include "predict/file_list.h"
#include "predict/sessions.h"
#include "support/stopwatch.h"
#include "support/worker_pool.h"

namespace graft::predict {

struct Frame {
  /// Of its file in the list.
  size_t index = 0;
  /// In a video, from 0.
  std::optional<int64_t> number;
  double framesPerSecond = 0;
  /// Without pixels for a NumPy file, and after an error. A task draws on it.
  image::Image picture;
  std::string error;

  bool hasPicture() const { return picture.width() > 0; }

  /// What `step` throws becomes the frame's error.
  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const std::exception& failure) {
      error = failure.what();
    }
  }
};

/// How a run shares out the cores.
struct Schedule {
  /// `maxInFlight` limits the pictures that are worked on at a time.
  Schedule(const Sessions& sessions, const FileList& files, size_t batchSize, size_t maxInFlight);

  /// Held while the network runs, unless each core runs its own.
  std::unique_lock<std::mutex> takeTurn() const;

  size_t batch;
  Cores cores;
  size_t workers;

 private:
  mutable std::mutex inference_;
};

/// The frames of the files in order. Only those of videos come decoded.
class FrameSource {
 public:
  explicit FrameSource(const FileList& files) : files_(files) {}

  /// Up to `count`; none at the end. A NumPy file comes alone.
  std::vector<Frame> next(size_t count);

 private:
  std::optional<Frame> nextOfVideo();

  const FileList& files_;
  size_t index_ = 0;
  std::optional<image::VideoReader> video_;
  int64_t number_ = 0;
  double framesPerSecond_ = 0;
};

/// Puts drawn frames into a video for each that they came from.
class VideoDrawings {
 public:
  explicit VideoDrawings(const FileList& files) : files_(files) {}

  /// In their order. A failure becomes the error of that frame, and ends its video.
  void add(Frame& frame);
  void finish();

 private:
  const FileList& files_;
  std::optional<size_t> index_;
  std::optional<image::VideoWriter> writer_;
};

/// The steps of forEachFrame() before and after the task's own.
void decodePictures(const FileList& files, std::span<Frame> frames, RunSummary& summary);
void writeDrawings(const FileList& files, std::span<Frame> frames, RunSummary& summary);
void addTo(RunSummary& total, const RunSummary& part);

/// work(frames, summary) runs on the workers, and returns a result for each frame. take(frame,
/// result) runs on this thread, in order.
template <class Work, class Take>
RunSummary forEachFrame(const FileList& files, const Schedule& schedule, const Work& work,
                        const Take& take) {
  const Stopwatch watch;
  const auto process = [&](std::vector<Frame>& frames) {
    RunSummary part;
    decodePictures(files, frames, part);
    auto results = work(std::span(frames), part);
    writeDrawings(files, frames, part);
    return std::tuple(std::move(frames), std::move(results), part);
  };
  RunSummary summary{.warnings = files.warnings()};
  FrameSource source(files);
  VideoDrawings videos(files);
  WorkerPool pool(schedule.workers);
  std::deque<std::future<std::invoke_result_t<decltype(process), std::vector<Frame>&>>> pending;
  for (bool ended = false; !ended || !pending.empty();) {
    if (!ended && pending.size() < 2 * schedule.workers) {
      std::vector<Frame> frames = source.next(schedule.batch);
      ended = frames.empty();
      if (ended) continue;
      pending.push_back(
          pool.submit([&process, own = std::move(frames)]() mutable { return process(own); }));
      continue;
    }
    auto [frames, results, part] = pending.front().get();
    pending.pop_front();
    addTo(summary, part);
    for (size_t i = 0; i < frames.size(); ++i) {
      videos.add(frames[i]);
      summary.failures += frames[i].error.empty() ? 0 : 1;
      take(frames[i], results[i]);
    }
  }
  videos.finish();
  summary.seconds = watch.seconds();
  return summary;
}

}  // namespace graft::predict
