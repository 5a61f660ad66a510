#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "graft/eval.h"
#include "support/progress.h"

namespace graft::cli {
namespace {

struct EvalArguments {
  std::vector<std::filesystem::path> models;
  OcrModels text;
  std::filesystem::path data;
  EvalOptions options;
};

void printScores(const EvalReport& report) {
  std::string heading;
  for (const std::string& name : report.mainMetrics) heading += fmt::format("  {:>8}", name);
  printLine(fmt::format("{}  {:>8}  {:>7}  model", heading, "ms", "MB"));
  for (const ModelEvaluation& model : report.models) {
    std::string line;
    for (const std::string& name : report.mainMetrics) {
      const auto found = model.metrics.find(name);
      line += fmt::format("  {:>{}}",
                          found == model.metrics.end() ? "" : fmt::format("{:.3f}", found->second),
                          std::max<size_t>(8, name.size()));
    }
    line += model.medianMs ? fmt::format("  {:8.2f}  {:7.1f}", model.medianMs.value(),
                                         static_cast<double>(model.bytes) / 1e6)
                           : std::string(19, ' ');
    printLine(fmt::format("{}  {}", line, model.model.string()));
  }
}

void printDetails(const ModelEvaluation& model, const EvalReport& report) {
  if (model.preprocess.empty() && model.differences.empty()) return;
  printLine("");
  printLine(model.model.string());
  if (!model.preprocess.empty()) {
    printField("classes", "paired " + model.pairing);
    printField("pictures", model.preprocess);
  }
  for (const std::string& name : report.mainMetrics) {
    const auto found = model.differences.find(name);
    if (found == model.differences.end()) continue;
    const auto& [difference, low, high] = found->second;
    const char* sure = low > 0 ? "better" : "no clear difference";
    printField("difference", fmt::format("{} {:+.3f}, 95% interval {:+.3f} to {:+.3f}: {}", name,
                                         difference, low, high, high < 0 ? "worse" : sure));
  }
  for (const PreprocessTrial& trial : model.trials) {
    printField("tried", fmt::format("{:<17} {} {:.3f} on {}", trial.name, trial.metric, trial.score,
                                    counted(trial.images, "picture")));
  }
  if (!model.command.empty()) printField("to store it", model.command);
}

void printText(const EvalReport& report, const EvalOptions& options) {
  const ModelEvaluation& first = report.models[0];
  printLine(fmt::format(
      "{}{}, {} of {}, {:.1f} s", counted(report.images, "picture"),
      report.backgrounds > 0 ? fmt::format(" ({} without labels)", report.backgrounds) : "",
      counted(report.labels, "label"),
      first.task == Task::kText ? "text" : counted(std::ssize(first.classes), "class", "classes"),
      report.seconds));
  printScores(report);
  for (const ModelEvaluation& model : report.models) printDetails(model, report);
  if (options.reportFile.empty()) return;
  printLine("");
  printLine("Wrote " + options.reportFile.string());
}

int evaluateModels(const EvalArguments& arguments, const Common& common) {
  EvalOptions options = arguments.options;
  options.ort = common.ort;
  ProgressBar progress;
  options.progress = [&](size_t done, size_t total) { progress.show(done, total); };
  const bool ofText = !arguments.text.detector.empty() || !arguments.text.recogniser.empty();
  const EvalReport report = ofText ? evaluateOcr(arguments.text, arguments.data, options)
                                   : evaluate(arguments.models, arguments.data, options);
  progress.erase();
  printWarnings(report.warnings);
  return printReport(common, toJson(report), [&] { printText(report, options); });
}

}  // namespace

Action addEval(CLI::App& command) {
  const auto arguments = std::make_shared<EvalArguments>();
  EvalOptions& options = arguments->options;
  command.description("Measure the accuracy of models on labelled pictures");
  command.footer(
      "Example:\n  graft eval yolov8n.onnx fast.onnx --data data.yaml --report report.html");
  addPathsOption(command, "models", arguments->models,
                 "ONNX or Paddle models, or files of COCO results; the first is the baseline")
      ->type_name("FILE");
  command
      .add_option(
          "--data", arguments->data,
          "A data.yaml, COCO annotations, a VOC folder, a folder for each class, or labels of text")
      ->required()
      ->type_name("PATH");
  command.add_option("--split", options.split, "The part of the data to use (default: val)")
      ->type_name("NAME");
  command
      .add_option("--images", options.images,
                  "The pictures of COCO or VOC labels, if they are not near those")
      ->type_name("DIR");
  command
      .add_option("--report", options.reportFile,
                  "Write a page with curves, classes and pictures to this .html file")
      ->type_name("FILE");
  addPreprocessOption(command, options.preprocess,
                      "How pictures are prepared, or auto to try the known ways");
  command
      .add_option("--names", options.names,
                  "The models' class names, in place of those that they store")
      ->type_name("FILE_OR_LIST");
  command.add_option("--classes", options.classes, "Score only these classes of the data")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAMES");
  command
      .add_option("--pair-by", options.pairBy, "How the classes pair up, where that is in doubt")
      ->type_name("name|number");
  command.add_option("--conf", options.confidence, "The score threshold (default: 0.001)");
  command.add_option("--iou", options.iou, "The IoU threshold of NMS (default: 0.7)");
  command.add_option("--max-det", options.maxDetections,
                     "The most detections in a picture (default: 300)");
  command.add_flag("--multi-label", options.multiLabel,
                   "A box may have several classes, as in Ultralytics' validation");
  command.add_option("--batch", options.batch,
                     "Pictures per run of a model (default: 1, or its fixed size)");
  command.add_option("--threads", options.threads,
                     "Threads, each with its own pictures (default: one per core)");
  addProviderOption(command, options.provider);
  addOcrModelOptions(command, arguments->text);
  for (const char* ofText : {"--det", "--rec", "--cls", "--dict"}) {
    for (const char* other :
         {"models", "--conf", "--iou", "--max-det", "--multi-label", "--batch"}) {
      command.get_option(ofText)->excludes(other);
    }
  }
  return [arguments](const Common& common) { return evaluateModels(*arguments, common); };
}

}  // namespace graft::cli
