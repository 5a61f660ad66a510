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
};

void printResult(const FileResult& result, Task task) {
  printLine(result.file.string() + (result.detections.empty() ? ": nothing found" : ""));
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

void printSummary(const RunSummary& summary, const DrawOptions& draw) {
  const auto count = [](size_t n, const char* noun) {
    return counted(static_cast<int64_t>(n), noun);
  };
  if (summary.images > 0) {
    const auto each = [&](double seconds) {
      return 1000 * seconds / static_cast<double>(summary.images);
    };
    fmt::print(stderr,
               "{} in {}, {:.2f} s: {:.1f} images/s\n"
               "Per image, overlapping: {:.1f} ms decoding, {:.1f} ms inference{}\n",
               count(summary.detections, "detection"), count(summary.images, "image"),
               summary.seconds, static_cast<double>(summary.images) / summary.seconds,
               each(summary.prepareSeconds), each(summary.inferSeconds),
               draw.folder.empty()
                   ? ""
                   : fmt::format(", {:.1f} ms drawing into {}", each(summary.drawSeconds),
                                 printable(draw.folder.string())));
  }
  if (summary.failures > 0) fmt::print(stderr, "{} failed\n", count(summary.failures, "file"));
}

int detect(RunArguments& arguments, const Common& common) {
  arguments.options.ort = common.ort;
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
    progress.show(result.index + 1, result.total);
  };
  const RunSummary summary = detector.detectFiles(arguments.inputs, report, arguments.draw);
  progress.erase();
  printWarnings(summary.warnings);
  if (const std::string how = detector.preprocessing(); !how.empty() && summary.images > 0) {
    fmt::print(stderr, "Pre-processing: {}\n", printable(how));
  }
  printSummary(summary, arguments.draw);
  return summary.failures == 0 ? kDone : kBadInput;
}

}  // namespace

Action addRun(CLI::App& command) {
  const auto arguments = std::make_shared<RunArguments>();
  command.description("Run a detector or a classifier on pictures");
  command.footer("Example:\n  graft run det.onnx photos/ --draw out/");
  command
      .add_option("model", arguments->model, "An ONNX or Paddle model, with or without NMS inside")
      ->required()
      ->type_name("FILE");
  command
      .add_option("inputs", arguments->inputs,
                  "JPEG and PNG files, folders of them, or .npy and .npz files")
      ->required()
      ->type_name("PATH");
  CLI::Option* draw = command
                          .add_option("--draw", arguments->draw.folder,
                                      "Write the pictures with boxes and labels here")
                          ->type_name("DIR");
  command
      .add_option("--font", arguments->draw.font,
                  "A font for names that the built-in one lacks, such as Chinese")
      ->type_name("FILE")
      ->needs(draw);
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
