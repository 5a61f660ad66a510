// Detector::detectFiles. Workers decode ahead of the inference and draw behind it. Both queues have
// a fixed length, so the number of pictures in memory does not depend on the number of files.
#include <algorithm>
#include <deque>

#include "api/file_list.h"
#include "api/loaded_detector.h"
#include "image/codecs.h"
#include "image/draw.h"
#include "passes/feeds.h"
#include "support/numpy_files.h"
#include "support/stopwatch.h"
#include "support/worker_pool.h"

namespace graft {
namespace {

// One file on its way through.
struct Job {
  FileResult result;
  std::vector<api::Prepared> images;  // several for a NumPy file, none after an error
  std::vector<std::vector<Detection>> detections;
  image::Image picture;  // kept only for drawing
  double prepareSeconds = 0;
  double drawSeconds = 0;
};

template <class Step>
void attempt(Job& job, double& seconds, const Step& step) {
  const Stopwatch watch;
  try {
    step();
  } catch (const std::exception& error) {
    job.result.error = error.what();
  }
  seconds = watch.seconds();
}

class Pipeline {
 public:
  Pipeline(const api::LoadedDetector& detector, const api::FileList& files, const DrawOptions& draw,
           const std::function<void(const FileResult&)>& report)
      : detector_(detector),
        files_(files),
        draw_(draw),
        report_(report),
        workers_(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 8)),
        pool_(workers_) {}

  RunSummary run() {
    const Stopwatch watch;
    for (decodeAhead(); !decoding_.empty();) {
      std::vector<Job> jobs;
      // Arrays may have sizes of their own, so they share no batch with other files.
      while (!decoding_.empty() && jobs.size() < detector_.batch) {
        const bool alone = isNumpyFile(files_.file(nextFile_ - decoding_.size()));
        if (alone && !jobs.empty()) break;
        jobs.push_back(decoding_.front().get());
        decoding_.pop_front();
        decodeAhead();
        if (alone) break;
      }
      infer(jobs);
      for (Job& job : jobs) drawBehind(std::move(job));
      reportFinished(detector_.batch + workers_);
    }
    reportFinished(0);
    summary_.seconds = watch.seconds();
    return summary_;
  }

 private:
  void decodeAhead() {
    while (nextFile_ < files_.size() && decoding_.size() < detector_.batch + workers_) {
      decoding_.push_back(pool_.submit([this, index = nextFile_++] { return decode(index); }));
    }
  }

  Job decode(size_t index) const {
    Job job{.result = {.file = files_.file(index),
                       .index = index,
                       .total = files_.size(),
                       .error = files_.fault(index)}};
    if (!job.result.error.empty()) return job;
    attempt(job, job.prepareSeconds, [&] {
      if (isNumpyFile(job.result.file)) {
        for (runtime::Tensors& feeds : passes::readFeeds(job.result.file, detector_.inputs)) {
          job.images.push_back({std::move(feeds)});
        }
        return;
      }
      image::Image picture = image::readImage(job.result.file);
      job.images.push_back(detector_.prepare(picture.view()));
      if (!draw_.folder.empty()) job.picture = std::move(picture);
    });
    return job;
  }

  void infer(std::vector<Job>& jobs) {
    std::vector<api::Prepared> images;
    for (const Job& job : jobs) images.insert(images.end(), job.images.begin(), job.images.end());
    const Stopwatch watch;
    auto detections = detector_.infer(images);
    summary_.inferSeconds += watch.seconds();
    auto next = detections.begin();
    for (Job& job : jobs) {
      for (size_t i = 0; i < job.images.size(); ++i) job.detections.push_back(std::move(*next++));
      job.images.clear();
    }
  }

  void drawBehind(Job job) {
    if (job.picture.width() == 0) {
      std::promise<Job> finished;
      finished.set_value(std::move(job));
      drawing_.push_back(finished.get_future());
      return;
    }
    drawing_.push_back(pool_.submit([this, job = std::move(job)]() mutable {
      attempt(job, job.drawSeconds, [&] { draw(job); });
      job.picture = {};
      return std::move(job);
    }));
  }

  void draw(Job& job) const {
    image::Font font(draw_.font);
    std::vector<image::LabelledBox> boxes;
    for (const Detection& detection : job.detections[0]) {
      const std::string name =
          font.covers(detection.name) ? detection.name : fmt::format("class {}", detection.classId);
      boxes.push_back(
          {detection.box, detection.classId, fmt::format("{} {:.2f}", name, detection.score)});
    }
    image::drawBoxes(job.picture, boxes, font);
    image::writeImage(job.picture.view(), files_.drawing(job.result.index));
  }

  // Reports what is finished, and waits until at most `pending` files are not.
  void reportFinished(size_t pending) {
    const auto ready = [&] {
      return drawing_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    while (!drawing_.empty() && (drawing_.size() > pending || ready())) {
      Job job = drawing_.front().get();
      drawing_.pop_front();
      summary_.prepareSeconds += job.prepareSeconds;
      summary_.drawSeconds += job.drawSeconds;
      summary_.images += job.detections.size();
      summary_.failures += job.result.error.empty() ? 0 : 1;
      if (job.detections.empty()) report_(job.result);
      for (std::vector<Detection>& detections : job.detections) {
        summary_.detections += detections.size();
        job.result.detections = std::move(detections);
        report_(job.result);
      }
    }
  }

  const api::LoadedDetector& detector_;
  const api::FileList& files_;
  const DrawOptions& draw_;
  const std::function<void(const FileResult&)>& report_;
  RunSummary summary_;
  size_t nextFile_ = 0;
  std::deque<std::future<Job>> decoding_;
  std::deque<std::future<Job>> drawing_;
  size_t workers_;
  WorkerPool pool_;  // last: its tasks use the rest
};

}  // namespace

RunSummary Detector::detectFiles(std::span<const std::filesystem::path> inputs,
                                 const std::function<void(const FileResult&)>& report,
                                 const DrawOptions& draw) const {
  const api::FileList files(inputs, draw.folder);
  if (!draw.folder.empty()) {
    const image::Font readable(draw.font);
    std::error_code code;
    std::filesystem::create_directories(draw.folder, code);
    if (code) {
      throw badInput("cannot create the folder {}: {}", draw.folder.string(), code.message());
    }
  }
  return Pipeline(*state_, files, draw, report).run();
}

}  // namespace graft
