#include "graft/ocr.h"

#include "api/open_predictor.h"
#include "api/open_reader.h"
#include "eval/text/scoring.h"
#include "graft/eval.h"
#include "image/draw_text.h"
#include "predict/frames.h"

namespace graft {
namespace {

// Each holds a network's memory for its picture.
constexpr size_t kMaxPages = 16;

struct ReadFrame {
  std::vector<TextLine> lines;
  bool lacksGlyphs = false;
};

ReadFrame readFrame(const ocr::Reader& reader, const predict::Schedule& schedule,
                    const DrawOptions& draw, image::Image& picture, RunSummary& summary) {
  auto turn = schedule.takeTurn();
  const Stopwatch reading;
  ReadFrame result{reader.read(picture.view(), schedule.cores)};
  turn = {};
  summary.inferSeconds += reading.seconds();
  summary.detections += result.lines.size();
  ++summary.images;
  if (draw.folder.empty()) return result;
  const Stopwatch drawing;
  image::Font font(draw.font);
  result.lacksGlyphs = std::ranges::any_of(
      result.lines, [&](const TextLine& line) { return !font.covers(line.text); });
  picture = image::drawText(picture.view(), result.lines, font);
  summary.drawSeconds += drawing.seconds();
  return result;
}

}  // namespace

struct Ocr::State : api::OpenReader {};

Ocr::Ocr(const OcrModels& models, const OcrOptions& options) {
  if (models.detector.empty() || models.recogniser.empty()) {
    throw badInput("OCR needs both a detector (--det) and a recogniser (--rec)");
  }
  state_ = std::make_shared<State>(api::openReader(models, options));
}

const std::vector<std::string>& Ocr::warnings() const { return state_->warnings; }

std::vector<TextLine> Ocr::read(ImageView picture) const {
  return state_->reader.read(picture, ocr::Cores::kAll);
}

RunSummary Ocr::readFiles(std::span<const std::filesystem::path> inputs,
                          const std::function<void(const OcrResult&)>& report,
                          const DrawOptions& draw) const {
  const predict::FileList files(inputs, draw.folder);
  files.guardOutputs(draw.font, state_->files);
  const predict::Schedule schedule(state_->reader.detector->sessions(), files, 1, kMaxPages);
  const auto work = [&](std::span<predict::Frame> frames, RunSummary& summary) {
    std::array<ReadFrame, 1> results;
    predict::Frame& frame = frames[0];
    if (!frame.error.empty()) return results;
    frame.attempt([&] {
      results[0] = naming(files.file(frame.index).string(), [&] {
        if (!frame.hasPicture()) throw badInput("it holds arrays, and OCR takes pictures");
        return readFrame(state_->reader, schedule, draw, frame.picture, summary);
      });
    });
    return results;
  };
  bool lacksGlyphs = false;
  RunSummary summary = predict::forEachFrame(
      files, schedule, work, [&](const predict::Frame& frame, ReadFrame& read) {
        lacksGlyphs = lacksGlyphs || read.lacksGlyphs;
        report({files.file(frame.index), frame.index, files.size(), std::move(read.lines),
                frame.error, frame.number});
      });
  if (lacksGlyphs) {
    summary.warnings.emplace_back("the drawings' font lacks some characters; --font gives another");
  }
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
                    .models = {eval::scoreText(
                        dataset, opened.reader,
                        {std::min(options.threads > 0 ? options.threads : coreCount(), kMaxPages),
                         options.progress})},
                    .warnings = std::move(opened.warnings)};
  report.models[0].model = models.recogniser.empty() ? models.detector : models.recogniser;
  report.models[0].bytes = opened.bytes;
  std::ranges::copy(dataset.warnings, std::back_inserter(report.warnings));
  report.seconds = watch.seconds();
  return report;
}

}  // namespace graft
