#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <numbers>

#include "cli/commands.h"
#include "graft/detector.h"
#include "support/progress.h"
#include "support/text.h"

namespace graft::cli {
namespace {

struct RunArguments {
  std::filesystem::path model;
  std::vector<std::filesystem::path> inputs;
  DetectorOptions options;
  DrawOptions draw;
  SaveOptions save;
};

void printResult(const FileResult& result, Task task) {
  printLine(describeFrame(result.file, result.frame) +
            (result.detections.empty() && task != Task::kRaw ? ": nothing found" : ""));
  if (!result.arrays.empty()) printLine("  outputs in " + result.arrays.string());
  for (const Detection& detection : result.detections) {
    std::string text = fmt::format("  {:<16} {:.2f}", printable(detection.name), detection.score);
    if (const auto& box = detection.rotated) {
      text +=
          fmt::format("  {:.0f}x{:.0f} at [{:.0f}, {:.0f}], turned by {:.0f} degrees", box->width,
                      box->height, box->x, box->y, box->angle * 180 / std::numbers::pi);
    } else if (task != Task::kClassify) {
      text += fmt::format("  [{:.0f}]", fmt::join(detection.box, ", "));
    }
    printLine(text);
  }
}

int detect(RunArguments& arguments, const Common& common) {
  arguments.options.ort = common.ort;
  arguments.options.rawOutputs = !arguments.save.arrays.empty();
  const Detector detector(arguments.model, arguments.options);
  printWarnings(detector.warnings());
  ProgressBar progress;
  const auto report = [&](const FileResult& result) {
    progress.erase();
    if (!result.error.empty()) printError(result.error);
    if (common.json) {
      printJson(toJson(result, detector.task()));
    } else if (result.error.empty() || !result.detections.empty()) {
      printResult(result, detector.task());
    }
    progress.show(result.index + (result.frame ? 0 : 1), result.total);
  };
  const RunSummary summary =
      detector.detectFiles(arguments.inputs, report, arguments.draw, arguments.save);
  progress.erase();
  printWarnings(summary.warnings);
  if (const std::string how = detector.preprocessing(); !how.empty() && summary.images > 0) {
    fmt::print(stderr, "Pre-processing: {}\n", printable(how));
  }
  return printSummary(summary, "detection", arguments.draw);
}

}  // namespace

Action addRun(CLI::App& command) {
  const auto arguments = std::make_shared<RunArguments>();
  command.description("Run a model on pictures and videos");
  command.footer("Example:\n  graft run det.onnx photos/ --draw out/");
  command
      .add_option("model", arguments->model, "An ONNX or Paddle model, with or without NMS inside")
      ->required()
      ->type_name("FILE");
  addPathsOption(command, "inputs", arguments->inputs,
                 "Pictures, folders of them, videos, or .npy and .npz files")
      ->required()
      ->type_name("PATH");
  addDrawOptions(command, arguments->draw, "Write the pictures and videos with their results here");
  command.add_option("--save-txt", arguments->save.labels, "Write YOLO labels here")
      ->type_name("DIR");
  command.add_option("--save-coco", arguments->save.coco, "Write COCO results to this file")
      ->type_name("FILE");
  command
      .add_option("--save-npz", arguments->save.arrays, "Write the raw outputs of any model here")
      ->type_name("DIR");
  command.add_option("--tile", arguments->options.tile,
                     "Also search a large picture in overlapping tiles of this many pixels");
  command
      .add_option("--batch", arguments->options.batch,
                  "Pictures per run of the model (default: 1, or the model's fixed size)")
      ->check(CLI::Range(1, 4096));
  command.add_option(
      "--conf", arguments->options.confidence,
      "Report what scores above this (default: 0.25, or the threshold of the NMS inside)");
  command.add_option("--threads", arguments->options.threads,
                     "Threads for inference (default: one per core)");
  addPreprocessOption(command, arguments->options.preprocess, "How pictures are prepared");
  addProviderOption(command, arguments->options.provider);
  return [arguments](const Common& common) { return detect(*arguments, common); };
}

}  // namespace graft::cli
