#include "graft/ocr.h"

#include "api/file_list.h"
#include "api/open_predictor.h"
#include "api/open_reader.h"
#include "eval/text/scoring.h"
#include "graft/eval.h"
#include "image/codecs.h"
#include "image/draw_text.h"
#include "support/stopwatch.h"
#include "support/worker_pool.h"

namespace graft {
namespace {

// Each holds a picture and a network's memory for it.
size_t pageWorkers(int threads) {
  constexpr size_t kMaxWorkers = 16;
  return std::min(threads > 0 ? threads : coreCount(), kMaxWorkers);
}

struct ReadFile {
  OcrResult result;
  RunSummary times;
  bool lacksGlyphs = false;
};

ReadFile readOneFile(const ocr::Reader& reader, ocr::Cores cores, const api::FileList& files,
                     size_t index, const DrawOptions& draw) {
  ReadFile file{{files.file(index), index, files.size(), {}, files.fault(index)}};
  if (!file.result.error.empty()) return file;
  try {
    const Stopwatch decoding;
    const image::Image picture = image::readImage(file.result.file);
    file.times.prepareSeconds = decoding.seconds();
    const Stopwatch reading;
    file.result.lines =
        naming(file.result.file.string(), [&] { return reader.read(picture.view(), cores); });
    file.times.inferSeconds = reading.seconds();
    file.times.images = 1;
    if (draw.folder.empty()) return file;
    const Stopwatch drawing;
    image::Font font(draw.font);
    file.lacksGlyphs = std::ranges::any_of(
        file.result.lines, [&](const TextLine& line) { return !font.covers(line.text); });
    image::writeImage(image::drawText(picture.view(), file.result.lines, font).view(),
                      files.drawing(index));
    file.times.drawSeconds = drawing.seconds();
  } catch (const std::exception& error) {
    file.result.error = error.what();
  }
  return file;
}

}  // namespace

struct Ocr::State : api::OpenReader {
  OcrOptions options;
};

Ocr::Ocr(const OcrModels& models, const OcrOptions& options) {
  if (models.detector.empty() || models.recogniser.empty()) {
    throw badInput("OCR needs both a detector (--det) and a recogniser (--rec)");
  }
  state_ = std::make_shared<State>(api::openReader(models, options), options);
}

const std::vector<std::string>& Ocr::warnings() const { return state_->warnings; }

std::vector<TextLine> Ocr::read(ImageView picture) const {
  return state_->reader.read(picture, ocr::Cores::kAll);
}

RunSummary Ocr::readFiles(std::span<const std::filesystem::path> inputs,
                          const std::function<void(const OcrResult&)>& report,
                          const DrawOptions& draw) const {
  const Stopwatch watch;
  const api::FileList files(inputs, draw.folder);
  files.prepareDrawings(draw.font, state_->files);
  // A core for each picture gets more done, if there are enough to keep the cores busy.
  const size_t cores = pageWorkers(state_->options.threads);
  const bool sideBySide = files.size() >= 2 * cores;
  RunSummary summary{.warnings = files.warnings()};
  bool lacksGlyphs = false;
  const auto work = [&](size_t i) {
    return readOneFile(state_->reader, sideBySide ? ocr::Cores::kOne : ocr::Cores::kAll, files, i,
                       draw);
  };
  forEachInOrder(files.size(), sideBySide ? cores : 1, work, [&](size_t, ReadFile file) {
    file.times.detections = file.result.lines.size();
    file.times.failures = file.result.error.empty() ? 0 : 1;
    api::addTo(summary, file.times);
    lacksGlyphs = lacksGlyphs || file.lacksGlyphs;
    report(file.result);
  });
  if (lacksGlyphs) {
    summary.warnings.emplace_back("the drawings' font lacks some characters; --font gives another");
  }
  summary.seconds = watch.seconds();
  return summary;
}

EvalReport evaluateOcr(const OcrModels& models, const std::filesystem::path& data,
                       const EvalOptions& options) {
  const Stopwatch watch;
  if (models.recogniser.empty() &&
      (models.detector.empty() || !models.classifier.empty() || !models.dictionary.empty())) {
    throw badInput("there is no recogniser to evaluate").hint("give --rec, or --det alone");
  }
  if (!options.split.empty() || !options.preprocess.empty() || !options.names.empty() ||
      !options.classes.empty() || !options.pairBy.empty() || !options.reportFile.empty()) {
    throw badInput(
        "--split, --preprocess, --names, --classes, --pair-by and --report do not apply to text");
  }
  api::checkThreads(options.threads);
  const eval::TextDataset dataset = eval::readTextDataset(data, options.images);
  api::OpenReader opened =
      api::openReader(models, {.threads = 1, .ort = options.ort, .provider = options.provider});
  EvalReport report{.data = data,
                    .format = dataset.format,
                    .images = std::ssize(dataset.pictures),
                    .labels = dataset.labelCount(),
                    .backgrounds = std::ranges::count_if(
                        dataset.pictures, [](const auto& one) { return one.labels.empty(); }),
                    .mainMetrics = eval::textMetricNames(opened.reader),
                    .models = {eval::scoreText(dataset, opened.reader,
                                               {pageWorkers(options.threads), options.progress})},
                    .warnings = std::move(opened.warnings)};
  report.models[0].model = models.recogniser.empty() ? models.detector : models.recogniser;
  report.models[0].bytes = opened.bytes;
  std::ranges::copy(dataset.warnings, std::back_inserter(report.warnings));
  report.seconds = watch.seconds();
  return report;
}

}  // namespace graft
