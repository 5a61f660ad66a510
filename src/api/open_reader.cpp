#include "api/open_reader.h"

#include "api/compile_in_memory.h"
#include "api/open_predictor.h"
#include "ocr/sample_lines.h"
#include "runtime/time_limit.h"

namespace graft::api {

OpenReader openReader(const OcrModels& models, const OcrOptions& options) try {
  constexpr int kMinSide = 32;
  checkThreads(options.threads);
  if (!(options.confidence >= 0 && options.confidence <= 1)) {
    throw badInput("--conf is {}", options.confidence).expected("a number from 0 to 1");
  }
  if (options.maxSide < kMinSide || options.maxSide > image::kLargestSide / 4) {
    throw badInput("--max-side is {}", options.maxSide)
        .expected(fmt::format("{} to {}", kMinSide, image::kLargestSide / 4));
  }
  OpenReader opened{.reader = {.confidence = options.confidence}, .files = {models.dictionary}};
  const auto open = [&](const std::filesystem::path& file, const auto& make) {
    if (file.empty()) return;
    Warnings warnings;
    naming(file.string(), [&] {
      load::LoadedModel loaded(file, {.ort = options.ort,
                                      .threads = options.threads,
                                      .onTargets = true,
                                      .provider = options.provider,
                                      .trial = false});
      warnings = loaded.origin.warnings;
      std::ranges::copy(loaded.origin.files, std::back_inserter(opened.files));
      opened.bytes += loaded.origin.bytes;
      make(loaded, [&](load::LoadedModel& model, std::span<const graph::InputShapes> shapes) {
        compileIfOnTensorRt(model, shapes);
        compileIfOnCpu(model, shapes.front(), warnings);
      });
    });
    for (const std::string& warning : warnings) {
      opened.warnings.push_back(fmt::format("{}: {}", file.string(), warning));
    }
  };
  ocr::Reader& reader = opened.reader;
  open(models.recogniser, [&](load::LoadedModel& loaded, const ocr::Compile& how) {
    reader.recogniser = std::make_shared<ocr::Recogniser>(loaded, models.dictionary, how);
  });
  open(models.detector, [&](load::LoadedModel& loaded, const ocr::Compile& how) {
    reader.detector = std::make_shared<ocr::LineDetector>(loaded, how, options.maxSide);
  });
  open(models.classifier, [&](load::LoadedModel& loaded, const ocr::Compile& how) {
    reader.classifier = std::make_shared<ocr::DirectionClassifier>(loaded, how);
  });
  return opened;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

void takeTextSamples(load::LoadedModel& loaded, const AccuracyOptions& options, bool guarded) {
  const bool isRecogniser = loaded.textRole() == passes::TextRole::kRecogniser;
  if (!isRecogniser && (!options.textDetector.empty() || !options.dictionary.empty())) {
    throw badInput("--det and --dict go with a text recogniser, and this model is none");
  }
  if (!isRecogniser || (options.textDetector.empty() && !guarded)) return;
  const OpenReader opened =
      openReader({.detector = options.textDetector}, {.threads = 1, .ort = loaded.session.ort});
  ocr::cutSampleLines(loaded, opened.reader.detector.get(), guarded ? 512 : 16);
}

}  // namespace graft::api
