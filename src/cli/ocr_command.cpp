#include <fmt/format.h>

#include <memory>

#include "cli/commands.h"
#include "graft/ocr.h"
#include "support/progress.h"

namespace graft::cli {
namespace {

struct OcrArguments {
  std::vector<std::filesystem::path> inputs;
  OcrModels models;
  OcrOptions options;
  DrawOptions draw;
};

// The text of one picture stands alone, so that it can go into a file as it is.
void printPage(const OcrResult& result) {
  if (result.total > 1 || result.frame) {
    if (result.index > 0 || result.frame > 0) printLine("");
    printLine(fmt::format("==> {} <==", describeFrame(result.file, result.frame)));
  }
  for (const TextLine& line : result.lines) printLine(line.text);
}

int readText(OcrArguments& arguments, const Common& common) {
  arguments.options.ort = common.ort;
  const Ocr ocr(arguments.models, arguments.options);
  printWarnings(ocr.warnings());
  ProgressBar progress;
  const auto report = [&](const OcrResult& result) {
    progress.erase();
    if (!result.error.empty()) printError(result.error);
    if (common.json) {
      printJson(toJson(result));
    } else if (result.error.empty() || !result.lines.empty()) {
      printPage(result);
    }
    progress.show(result.index + 1, result.total);
  };
  const RunSummary summary = ocr.readFiles(arguments.inputs, report, arguments.draw);
  progress.erase();
  printWarnings(summary.warnings);
  return printSummary(summary, "line", arguments.draw);
}

}  // namespace

void addOcrModelOptions(CLI::App& command, OcrModels& models) {
  command.add_option("--det", models.detector, "The model that finds the lines of text")
      ->type_name("PATH");
  command.add_option("--rec", models.recogniser, "The model that reads a line")->type_name("PATH");
  command.add_option("--cls", models.classifier, "A model that tells which lines are upside down")
      ->type_name("PATH");
  command
      .add_option("--dict", models.dictionary,
                  "The recogniser's characters, one on each line (default: its own)")
      ->type_name("FILE");
}

Action addOcr(CLI::App& command) {
  const auto arguments = std::make_shared<OcrArguments>();
  command.description("Read the text in pictures, with PP-OCR's models");
  command.footer(
      "Example:\n  graft ocr scans/ --det PP-OCRv5_mobile_det --rec PP-OCRv5_mobile_rec");
  addPathsOption(command, "inputs", arguments->inputs, "Pictures, folders of them, or videos")
      ->required()
      ->type_name("PATH");
  addOcrModelOptions(command, arguments->models);
  command.get_option("--det")->required();
  command.get_option("--rec")->required();
  addDrawOptions(command, arguments->draw, "Write each picture here, with its text beside it");
  command.add_option("--conf", arguments->options.confidence,
                     "Leave out the lines that score below this (default: 0.5)");
  command.add_option("--max-side", arguments->options.maxSide,
                     "Search a larger picture at this size, in pixels (default: 2000)");
  command.add_option("--threads", arguments->options.threads, "Threads (default: one per core)");
  addProviderOption(command, arguments->options.provider);
  return [arguments](const Common& common) { return readText(*arguments, common); };
}

}  // namespace graft::cli
