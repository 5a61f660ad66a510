// Detector::detectFiles.
#include "api/open_predictor.h"
#include "eval/results/coco_results.h"
#include "eval/results/yolo_labels.h"
#include "passes/feeds.h"
#include "predict/batcher.h"
#include "predict/drawing.h"
#include "support/numpy_files.h"
#include "support/text.h"

namespace graft {
namespace {

using predict::Frame;

struct FrameResults {
  /// For each row of a NumPy file, or for the one picture.
  std::vector<std::vector<Detection>> images;
  std::filesystem::path arrays;
};

// The files of a video's frames are not known yet, so no other name may look like theirs.
void requireOwnFrameNames(const predict::FileList& files) {
  std::set<std::string> videos;
  for (size_t i = 0; i < files.size(); ++i) {
    if (image::isVideoName(files.file(i))) videos.insert(files.stem(i));
  }
  for (size_t i = 0; i < files.size() && !videos.empty(); ++i) {
    const std::string stem = files.stem(i);
    const size_t mark = stem.rfind('_');
    if (int64_t number = 0; mark != std::string::npos && videos.contains(stem.substr(0, mark)) &&
                            parseInteger(stem.substr(mark + 1), number) &&
                            !image::isVideoName(files.file(i))) {
      throw badInput("the results of {} would have the name of a video's frame",
                     files.file(i).string())
          .hint("run it apart from the video");
    }
  }
}

class FileRun {
 public:
  FileRun(const api::OpenDetector& detector, std::span<const std::filesystem::path> inputs,
          const DrawOptions& draw, const SaveOptions& save)
      : decoder_(detector.decoder ? &*detector.decoder : nullptr),
        raw_(save.arrays.empty() ? nullptr : &detector.raw.value()),
        main_(detector.main()),
        draw_(draw),
        save_(save),
        files_(inputs, draw.folder),
        schedule_(*main_.sessions, files_, main_.batch, kImagesInFlight) {
    checkFiles();
    if (!save.coco.empty()) coco_.emplace(save.coco, main_.head.classes, main_.names);
  }

  RunSummary run(const std::function<void(const FileResult&)>& report) {
    const auto work = [this](std::span<Frame> frames, RunSummary& summary) {
      return process(frames, summary);
    };
    const auto take = [&](const Frame& frame, FrameResults& results) {
      if (results.images.empty()) results.images.emplace_back();
      for (std::vector<Detection>& detections : results.images) {
        if (coco_) coco_->add(files_.stem(frame.index, frame.number), detections);
        report({files_.file(frame.index), frame.index, files_.size(), std::move(detections),
                frame.error, frame.number, results.arrays});
      }
    };
    RunSummary summary = predict::forEachFrame(files_, schedule_, work, take);
    if (coco_) coco_->finish();
    return summary;
  }

 private:
  static constexpr size_t kImagesInFlight = 32;  // or two batches, if that is more

  void checkFiles() const {
    const bool savesResults = !save_.labels.empty() || !save_.coco.empty();
    for (size_t i = 0; i < files_.size(); ++i) {
      if (!isNumpyFile(files_.file(i))) {
        main_.requirePreprocess();
      } else if (savesResults) {
        throw badInput("--save-txt and --save-coco need pictures, and {} holds arrays",
                       files_.file(i).string());
      }
    }
    OutputGuard guard = files_.guardOutputs(draw_.font, main_.files);
    if (!save_.coco.empty()) guard.addOutput(save_.coco, "--save-coco");
    for (size_t i = 0; i < files_.size(); ++i) {
      const auto first = image::isVideoName(files_.file(i)) ? std::optional(0) : std::nullopt;
      if (!save_.labels.empty()) guard.addOutput(labelsOf({i, first}), "--save-txt");
      if (raw_ != nullptr) guard.addOutput(arraysOf({i, first}), "--save-npz");
    }
    if (savesResults || raw_ != nullptr) requireOwnFrameNames(files_);
  }

  std::filesystem::path labelsOf(const Frame& frame) const {
    return save_.labels / (files_.stem(frame.index, frame.number) + ".txt");
  }
  std::filesystem::path arraysOf(const Frame& frame) const {
    return save_.arrays / (files_.stem(frame.index, frame.number) + ".npz");
  }

  std::vector<FrameResults> process(std::span<Frame> frames, RunSummary& summary) const {
    std::vector<FrameResults> results(frames.size());
    if (decoder_ != nullptr) detect(frames, results, summary);
    for (size_t i = 0; i < frames.size(); ++i) {
      Frame& frame = frames[i];
      if (frame.error.empty() && raw_ != nullptr) {
        frame.attempt([&] { results[i].arrays = saveArrays(frame, summary); });
      }
      if (decoder_ == nullptr && frame.error.empty()) ++summary.images;
      if (!frame.error.empty() || !frame.hasPicture() || decoder_ == nullptr) continue;
      const Stopwatch watch;
      frame.attempt([&] { saveAndDraw(frame, results[i].images[0]); });
      summary.drawSeconds += watch.seconds();
    }
    return results;
  }

  void detect(std::span<Frame> frames, std::span<FrameResults> results, RunSummary& summary) const {
    predict::Batcher batcher(*decoder_, &schedule_, summary);
    std::vector<size_t> owners;
    for (size_t i = 0; i < frames.size(); ++i) {
      const Stopwatch watch;
      std::vector<predict::Prepared> images;
      if (frames[i].error.empty()) frames[i].attempt([&] { images = prepare(frames[i]); });
      summary.prepareSeconds += watch.seconds();
      owners.insert(owners.end(), images.size(), i);
      for (predict::Prepared& image : images) {
        batcher.add(frames[i].picture.view(), std::move(image));
      }
    }
    for (size_t i = 0; std::vector<Detection>& detections : batcher.finish()) {
      ++summary.images;
      summary.detections += detections.size();
      results[owners[i++]].images.push_back(std::move(detections));
    }
  }

  std::vector<predict::Prepared> prepare(const Frame& frame) const {
    if (frame.hasPicture()) {
      return {decoder_->prepare(frame.picture.view(), decoder_->requirePreprocess())};
    }
    std::vector<predict::Prepared> rows;
    for (runtime::Tensors& feeds : passes::readFeeds(files_.file(frame.index), decoder_->inputs)) {
      rows.push_back({std::move(feeds)});
    }
    return rows;
  }

  std::filesystem::path saveArrays(const Frame& frame, RunSummary& summary) const {
    const std::filesystem::path file = files_.file(frame.index);
    const runtime::Tensors feeds =
        frame.hasPicture() ? raw_->prepare(frame.picture.view(), raw_->requirePreprocess()).feeds
                           : passes::fitArrays({file, readNumpyFile(file)}, raw_->inputs);
    const auto turn = schedule_.takeTurn();
    const Stopwatch watch;
    const std::vector<NamedTensor> outputs =
        naming(file.string(), [&] { return raw_->rawOutputs(schedule_.cores, feeds); });
    summary.inferSeconds += watch.seconds();
    writeNpz(arraysOf(frame), outputs);
    return arraysOf(frame);
  }

  void saveAndDraw(Frame& frame, std::span<const Detection> detections) const {
    const detect::Extras& extras = decoder_->head.extras;
    if (!save_.labels.empty()) {
      AtomicFile file(labelsOf(frame));
      file.write(
          eval::yoloLabelsOf(detections, extras, {frame.picture.height(), frame.picture.width()}));
      file.commit(/*durable=*/false);
    }
    if (!files_.draws()) return;
    image::Font font(draw_.font);
    predict::drawDetections(frame.picture, detections, extras.task, font);
  }

  // Each of these two may be null.
  const predict::Predictor* decoder_;
  const predict::Predictor* raw_;
  const predict::Predictor& main_;
  const DrawOptions& draw_;
  const SaveOptions& save_;
  predict::FileList files_;
  predict::Schedule schedule_;
  std::optional<eval::CocoResultsFile> coco_;
};

}  // namespace

RunSummary Detector::detectFiles(std::span<const std::filesystem::path> inputs,
                                 const std::function<void(const FileResult&)>& report,
                                 const DrawOptions& draw, const SaveOptions& save) const {
  if (!save.arrays.empty() && !state_->raw) {
    throw badInput("raw outputs can be saved only if the detector was opened with that option");
  }
  if (save.arrays.empty() || !draw.folder.empty() || !save.labels.empty() || !save.coco.empty()) {
    state_->requireDecoder();
  }
  if (!save.coco.empty() && task() == Task::kClassify) {
    throw badInput("COCO has no format for a classifier's results")
        .hint("use --save-txt or --json");
  }
  return FileRun(*state_, inputs, draw, save).run(report);
}

}  // namespace graft
