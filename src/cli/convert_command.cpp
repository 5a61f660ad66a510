#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "graft/convert.h"
#include "support/error.h"
#include "support/progress.h"

namespace graft::cli {
namespace {

struct ConvertArguments {
  std::filesystem::path model;
  std::filesystem::path output;
  ConvertOptions options;
  NmsOptions nms;
  std::string form;
  std::string size;
  std::string keypoints;
  std::vector<float> mean;
  std::vector<float> deviation;
  Fp16Options fp16;
  bool half = false;
  bool int8 = false;
  bool noVerify = false;
};

std::optional<std::array<float, 3>> colours(const std::vector<float>& values) {
  if (values.empty()) return std::nullopt;
  return std::array{values[0], values[1], values[2]};
}

ConvertOptions optionsFrom(const ConvertArguments& arguments, const Common& common) {
  ConvertOptions options = arguments.options;
  options.verify = !arguments.noVerify;
  options.ort = common.ort;
  options.mean = colours(arguments.mean);
  options.deviation = colours(arguments.deviation);
  if (arguments.half || arguments.fp16.inputsAndOutputs) options.fp16 = arguments.fp16;
  if (arguments.int8) options.int8 = {arguments.fp16.keep};
  if (!options.fp16 && !options.int8 && !arguments.fp16.keep.empty()) {
    throw badInput("--keep-fp32 requires --fp16 or --int8");
  }
  if (!arguments.form.empty()) {
    options.nms.emplace(arguments.nms).form = nmsFormNamed(arguments.form);
  }
  if (!arguments.size.empty()) parseSize(arguments.size, options.imageHeight, options.imageWidth);
  if (!arguments.keypoints.empty()) {
    options.keypoints = parsePair(arguments.keypoints, "--keypoints",
                                  "the points and the numbers of each, like 17x3");
  }
  return options;
}

void printText(const ConvertReport& report, const ConvertArguments& arguments) {
  printLine(fmt::format("Wrote {} in {:.2f} s", arguments.output.string(), report.seconds));
  if (!report.head.empty()) {
    printField("head", describeHead(report.head, report.task, report.classes));
  }
  printTensors("input", report.inputs);
  printTensors("output", report.outputs);
  for (const Finding& finding : report.repaired) printField("repaired", finding.message);
  for (const std::string& node : report.lowered) printField("lowered", node);
  for (const std::string& node : report.fused) printField("fused", node);
  if (!report.preprocess.empty()) {
    const std::string file = report.preprocessFile.string();
    printField("pictures", report.preprocess + (file.empty() ? "" : "; from " + file));
  }
  printRewritten(report.rewritten);
  if (report.int8) printInt8(*report.int8);
  if (report.fp16) printHalf(*report.fp16);
  if (report.accuracy) printAccuracy(*report.accuracy);
  const Verification& check = report.verification;
  printVerification(check, arguments.form.empty()
                               ? ""
                               : fmt::format(", {} detections audited", check.detections));
}

void addNmsOptions(CLI::App& command, ConvertArguments& arguments, const CLI::Validator& notEmpty) {
  CLI::Option* form = command.add_option("--nms", arguments.form, "Put NMS inside, or replace it")
                          ->type_name("onnx|fused|trt-efficient|trt-batched")
                          ->check(notEmpty);
  NmsOptions& nms = arguments.nms;
  for (CLI::Option* option :
       {command.add_option("--conf", nms.confidence,
                           "A detection scores above this (default: 0.25)"),
        command.add_option("--iou", nms.iou,
                           "Drop a box whose IoU with a better one is above this (default: 0.45)"),
        command.add_option("--max-det", nms.maxDetections,
                           "Rows of output per image (default: 300)"),
        command.add_option("--top-k", nms.topK,
                           "Only this many best candidates of an image enter NMS (default: all)"),
        command.add_flag("--agnostic", nms.agnostic, "Boxes suppress those of other classes too"),
        command.add_flag("--multi-label", nms.multiLabel,
                         "A box may be reported under several classes")}) {
    option->needs(form);
  }
}

void addPrecisionOptions(CLI::App& command, ConvertArguments& arguments) {
  command.add_flag("--int8", arguments.int8,
                   "Quantise for TensorRT and ONNX Runtime; needs --sample");
  CLI::Option* half =
      command.add_flag("--fp16", arguments.half, "Compute in float16 where that is safe");
  Fp16Options& options = arguments.fp16;
  command
      .add_flag("--fp16-io", options.inputsAndOutputs, "Make the inputs and outputs float16 too")
      ->needs(half);
  command.add_option("--keep-fp32", options.keep, "Nodes or op types that stay in float32")
      ->type_name("NAME")
      ->delimiter(',');
  command
      .add_option("--tolerance", options.tolerance,
                  "The error that float16 may have, as a fraction of the range (default: 0.02)")
      ->needs(half);
  addAccuracyOptions(command, arguments.options.accuracy);
}

void addHeadOptions(CLI::App& command, ConvertArguments& arguments) {
  ConvertOptions& options = arguments.options;
  command
      .add_option("--head", options.head,
                  "The kind of head, if the graph does not show it: yolov5, yolov8, yolox, "
                  "yolov8-seg, ssd, ...")
      ->type_name("NAME");
  command
      .add_option("--head-tensor", options.headTensor,
                  "The value that holds the head, or several with commas")
      ->type_name("NAME");
  command
      .add_option("--keypoints", arguments.keypoints,
                  "The points of a pose head and the numbers of each, like 17x3")
      ->type_name("NxD");
  command
      .add_option("--anchors", options.anchors,
                  "For a raw YOLOv5 head: numbers, a YAML file, yolov5, yolov7 or yolov7-tiny")
      ->type_name("FILE_OR_LIST");
  addPreprocessOption(command, options.preprocess, "The pre-processing to store");
  command
      .add_option("--mean", arguments.mean,
                  "Subtract these, in the network's colour order: pixel values, or fractions as "
                  "in torchvision")
      ->delimiter(',')
      ->expected(3);
  command.add_option("--std", arguments.deviation, "Then divide by these")
      ->delimiter(',')
      ->expected(3);
  command.add_option("--imgsz", arguments.size, "The input size, where the model leaves it open")
      ->type_name("HxW");
}

}  // namespace

Action addConvert(CLI::App& command) {
  const auto arguments = std::make_shared<ConvertArguments>();
  ConvertOptions& options = arguments->options;
  const CLI::Validator notEmpty(
      [](const std::string& value) { return value.empty() ? "the value is empty" : ""; }, "");
  command.description("Edit a model, check that it still computes the same, and write it");
  command.footer(
      "Example:\n  graft convert yolov8n.onnx -o det.onnx --dynamic-batch --nms fused --names "
      "coco.txt");
  addModelArgument(command, "model", arguments->model);
  command.add_option("-o,--output", arguments->output, "The file to write")
      ->required()
      ->type_name("FILE");
  command.add_flag("--dynamic-batch", options.dynamicBatch, "Take any batch size");
  command.add_option("--batch", options.batch, "Take exactly this batch size")
      ->check(CLI::Range(1, 4096));
  addBatchAxisOption(command, options.batchAxes);
  command
      .add_option("--names", options.names,
                  "Class names: a text, YAML or JSON file, or a list like cat,dog")
      ->type_name("FILE_OR_LIST")
      ->check(notEmpty);
  addNmsOptions(command, *arguments, notEmpty);
  addHeadOptions(command, *arguments);
  addPrecisionOptions(command, *arguments);
  command.add_flag("--embed-preprocess", options.embedPreprocess,
                   "Take uint8 pictures of any size, and give boxes in their pixels");
  command.add_flag("--lower", options.lower,
                   "Rewrite custom ops and plugins to standard ops, so that no library is needed");
  command.add_flag("--fuse", options.fuse,
                   "Use Graft's faster CPU ops for RoiAlign, GridSample, DeformConv, NMS and "
                   "deformable attention");
  command.add_option("--opset", options.opset, "Convert to this version of the standard opset");
  CLI::Option* samples =
      addPathsOption(command, "--sample", options.samples,
                     "Pictures, folders or NumPy files to calibrate and verify on")
          ->type_name("FILE");
  command.add_flag("--no-verify", arguments->noVerify, "Write the model without running it")
      ->excludes(samples);

  return [arguments](const Common& common) {
    ConvertOptions chosen = optionsFrom(*arguments, common);
    ProgressBar progress;
    chosen.accuracy.progress = [&](size_t done, size_t total) { progress.show(done, total); };
    const ConvertReport report = convert(arguments->model, arguments->output, chosen);
    progress.erase();
    printWarnings(report.warnings);
    return printReport(common, toJson(report, arguments->output, chosen),
                       [&] { printText(report, *arguments); });
  };
}

}  // namespace graft::cli
