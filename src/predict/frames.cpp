#include "predict/frames.h"

#include "image/codecs.h"
#include "support/numpy_files.h"

namespace graft::predict {

Schedule::Schedule(const Sessions& sessions, const FileList& files, size_t batchSize,
                   size_t maxInFlight)
    : batch(batchSize) {
  const size_t threads = sessions.threads();
  const size_t wide = threads * batch;
  bool keepsCoresBusy = files.size() >= 3 * wide;
  for (size_t i = 0; i < files.size() && !keepsCoresBusy; ++i) {
    keepsCoresBusy = image::isVideoName(files.file(i));
  }
  const bool sideBySide =
      !sessions.usesGpu() && threads > 1 && wide <= maxInFlight && keepsCoresBusy;
  cores = sideBySide ? Cores::kOne : Cores::kAll;
  workers = sideBySide ? threads : std::max<size_t>(2, std::min(threads, maxInFlight / 4 / batch));
}

std::unique_lock<std::mutex> Schedule::takeTurn() const {
  return cores == Cores::kOne ? std::unique_lock<std::mutex>() : std::unique_lock(inference_);
}

std::optional<Frame> FrameSource::nextOfVideo() {
  Frame frame{.index = index_};
  frame.attempt([&] {
    if (!video_) video_.emplace(files_.file(index_));
    std::optional<image::Image> picture = video_->next();
    if (!picture) return;
    if (number_ == 0) framesPerSecond_ = video_->framesPerSecond();
    frame = {index_, number_++, framesPerSecond_, *std::move(picture)};
  });
  if (frame.hasPicture()) return frame;
  video_.reset();
  number_ = 0;
  ++index_;
  return frame.error.empty() ? std::nullopt : std::optional(std::move(frame));
}

std::vector<Frame> FrameSource::next(size_t count) {
  std::vector<Frame> frames;
  while (frames.size() < count && index_ < files_.size()) {
    const std::filesystem::path file = files_.file(index_);
    if (image::isVideoName(file)) {
      if (std::optional<Frame> frame = nextOfVideo()) frames.push_back(*std::move(frame));
      continue;
    }
    // Arrays may have sizes of their own.
    if (isNumpyFile(file) && !frames.empty()) break;
    frames.push_back({.index = index_, .error = files_.fault(index_)});
    ++index_;
    if (isNumpyFile(file)) break;
  }
  return frames;
}

void VideoDrawings::add(Frame& frame) {
  if (frame.index != index_) finish();
  if (!frame.number || !frame.hasPicture()) return;
  frame.attempt([&] {
    if (std::exchange(index_, frame.index) != frame.index) {
      writer_.emplace(files_.drawing(frame.index), frame.picture.width(), frame.picture.height(),
                      frame.framesPerSecond);
    }
    try {
      if (writer_) writer_->add(frame.picture);
    } catch (const Error&) {
      writer_.reset();
      throw;
    }
  });
}

void VideoDrawings::finish() {
  if (writer_) writer_->finish();
  writer_.reset();
}

void decodePictures(const FileList& files, std::span<Frame> frames, RunSummary& summary) {
  const Stopwatch watch;
  for (Frame& frame : frames) {
    const std::filesystem::path file = files.file(frame.index);
    if (frame.number || !frame.error.empty() || isNumpyFile(file)) continue;
    frame.attempt([&] { frame.picture = image::readImage(file); });
  }
  summary.prepareSeconds += watch.seconds();
}

void writeDrawings(const FileList& files, std::span<Frame> frames, RunSummary& summary) {
  const Stopwatch watch;
  for (Frame& frame : frames) {
    const bool draws = files.draws() && frame.hasPicture() && frame.error.empty();
    if (draws && frame.number) continue;
    if (draws) {
      frame.attempt([&] { image::writeImage(frame.picture.view(), files.drawing(frame.index)); });
    }
    frame.picture = {};
  }
  summary.drawSeconds += watch.seconds();
}

void addTo(RunSummary& total, const RunSummary& part) {
  total.images += part.images;
  total.detections += part.detections;
  total.prepareSeconds += part.prepareSeconds;
  total.inferSeconds += part.inferSeconds;
  total.drawSeconds += part.drawSeconds;
}

}  // namespace graft::predict
