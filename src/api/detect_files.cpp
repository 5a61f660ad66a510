// Detector::detectFiles. Each worker takes a batch of files through decoding, inference and
// drawing, so the three overlap, and the pictures in memory are bounded by the workers, not by the
// files.
#include <algorithm>
#include <deque>
#include <mutex>

#include "api/file_list.h"
#include "api/open_predictor.h"
#include "image/codecs.h"
#include "image/draw.h"
#include "passes/feeds.h"
#include "support/numpy_files.h"
#include "support/stopwatch.h"
#include "support/worker_pool.h"

namespace graft {
namespace {

constexpr size_t kImagesInFlight = 32;  // or two batches, if that is more

// One file on its way through.
struct Job {
  FileResult result;
  std::vector<predict::Prepared> images;  // several for a NumPy file, none after an error
  image::Image picture;                   // kept only for drawing
};

struct Finished {
  std::vector<FileResult> results;
  RunSummary summary;
};

template <class Step>
void attempt(FileResult& result, const Step& step) {
  try {
    step();
  } catch (const std::exception& error) {
    result.error = error.what();
  }
}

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

class Pipeline {
 public:
  Pipeline(const predict::Predictor& detector, const api::FileList& files, const DrawOptions& draw)
      : detector_(detector), files_(files), draw_(draw), session_(detector.session) {
    // A core per batch gets more done than all cores on one batch, where they wait for each other
    // after every layer. It takes a session of its own, and enough files to keep the cores busy.
    const runtime::SessionOptions& options = detector.sessionOptions;
    const size_t cores = options.threads > 0 ? options.threads : coreCount();
    const size_t wide = cores * detector.batch;
    const bool onCpu = options.provider.value_or(Provider::kCpu) == Provider::kCpu;
    sideBySide_ = onCpu && cores > 1 && wide <= kImagesInFlight && files.size() >= 4 * wide;
    workers_ = sideBySide_
                   ? cores
                   : std::max<size_t>(2, std::min(cores, kImagesInFlight / 4 / detector.batch));
    if (sideBySide_) session_ = detector.singleThreaded();
  }

  RunSummary run(const std::function<void(const FileResult&)>& report) {
    WorkerPool pool(workers_);
    std::deque<std::future<Finished>> pending;
    RunSummary summary;
    for (size_t next = 0; next < files_.size() || !pending.empty();) {
      while (next < files_.size() && pending.size() < 2 * workers_) {
        const size_t end = endOfBatch(next);
        pending.push_back(pool.submit([this, next, end] { return process(next, end); }));
        next = end;
      }
      const Finished finished = pending.front().get();
      pending.pop_front();
      api::addTo(summary, finished.summary);
      for (const FileResult& result : finished.results) report(result);
    }
    return summary;
  }

 private:
  // Arrays may have sizes of their own, so they share no batch with other files.
  size_t endOfBatch(size_t first) const {
    if (isNumpyFile(files_.file(first))) return first + 1;
    const size_t limit = std::min(first + detector_.batch, files_.size());
    size_t end = first + 1;
    while (end < limit && !isNumpyFile(files_.file(end))) ++end;
    return end;
  }

  Finished process(size_t first, size_t end) {
    Finished finished;
    RunSummary& summary = finished.summary;
    const Stopwatch decoding;
    std::vector<Job> jobs;
    std::vector<predict::Prepared> images;
    for (size_t index = first; index < end; ++index) {
      const Job& job = jobs.emplace_back(decode(index));
      images.insert(images.end(), job.images.begin(), job.images.end());
    }
    summary.prepareSeconds = decoding.seconds();

    auto detections = infer(images, summary.inferSeconds);
    summary.images = detections.size();

    const Stopwatch drawing;
    auto next = detections.begin();
    for (Job& job : jobs) {
      if (job.images.empty()) finished.results.push_back(job.result);
      for (size_t i = 0; i < job.images.size(); ++i) {
        job.result.detections = std::move(*next++);
        summary.detections += job.result.detections.size();
        if (job.picture.width() > 0) attempt(job.result, [&] { draw(job); });
        finished.results.push_back(job.result);
      }
      summary.failures += job.result.error.empty() ? 0 : 1;
    }
    summary.drawSeconds = drawing.seconds();
    return finished;
  }

  Job decode(size_t index) const {
    Job job{.result = {.file = files_.file(index),
                       .index = index,
                       .total = files_.size(),
                       .error = files_.fault(index)}};
    if (!job.result.error.empty()) return job;
    attempt(job.result, [&] {
      if (isNumpyFile(job.result.file)) {
        for (runtime::Tensors& feeds : passes::readFeeds(job.result.file, detector_.inputs)) {
          job.images.push_back({std::move(feeds)});
        }
        return;
      }
      image::Image picture = image::readImage(job.result.file);
      job.images.push_back(detector_.prepare(picture.view(), detector_.requirePreprocess()));
      if (!draw_.folder.empty()) job.picture = std::move(picture);
    });
    return job;
  }

  std::vector<std::vector<Detection>> infer(std::span<const predict::Prepared> images,
                                            double& seconds) {
    std::unique_lock turn(inference_, std::defer_lock);
    if (!sideBySide_) turn.lock();
    const Stopwatch watch;
    auto detections = detector_.infer(session_, images);
    seconds = watch.seconds();
    return detections;
  }

  void draw(Job& job) const {
    image::Font font(draw_.font);
    std::vector<image::LabelledBox> boxes;
    for (const Detection& detection : job.result.detections) {
      const std::string name =
          font.covers(detection.name) ? detection.name : fmt::format("class {}", detection.classId);
      boxes.push_back(shapesOf(detection, fmt::format("{} {:.2f}", name, detection.score)));
      if (detector_.head.extras.task == Task::kClassify) break;
    }
    image::drawBoxes(job.picture, boxes, font);
    image::writeImage(job.picture.view(), files_.drawing(job.result.index));
  }

  const predict::Predictor& detector_;
  const api::FileList& files_;
  const DrawOptions& draw_;
  runtime::Session session_;
  bool sideBySide_ = false;
  size_t workers_ = 0;
  std::mutex inference_;
};

}  // namespace

RunSummary Detector::detectFiles(std::span<const std::filesystem::path> inputs,
                                 const std::function<void(const FileResult&)>& report,
                                 const DrawOptions& draw) const {
  const Stopwatch watch;
  const api::FileList files(inputs, draw.folder);
  for (size_t i = 0; i < files.size() && !state_->preprocess; ++i) {
    if (!isNumpyFile(files.file(i))) state_->requirePreprocess();
  }
  files.prepareDrawings(draw.font, state_->files);
  RunSummary summary = Pipeline(*state_, files, draw).run(report);
  summary.warnings = files.warnings();
  summary.seconds = watch.seconds();
  return summary;
}

}  // namespace graft
