#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <memory>

#include "cli/commands.h"
#include "graft/convert.h"

namespace graft::cli {
namespace {

struct Arguments {
  std::filesystem::path model;
  std::filesystem::path output;
  ConvertOptions options;
  NmsOptions nms;
  std::string form;
  std::string size;
  bool noVerify = false;
};

bool parseWhole(std::string_view text, int64_t& value) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  return result.ec == std::errc() && result.ptr == text.data() + text.size();
}

ConvertOptions optionsFrom(const Arguments& arguments, const Common& common) {
  ConvertOptions options = arguments.options;
  options.verify = !arguments.noVerify;
  options.ort = common.ort;
  if (!arguments.form.empty()) {
    options.nms.emplace(arguments.nms).form = nmsFormNamed(arguments.form);
  }
  if (const std::string_view size = arguments.size; !size.empty()) {
    const size_t cross = size.find_first_of("x,");
    if (!parseWhole(size.substr(0, cross), options.imageHeight) ||
        !parseWhole(cross == std::string_view::npos ? size : size.substr(cross + 1),
                    options.imageWidth) ||
        options.imageHeight == 0) {
      throw Error(fmt::format("--imgsz is '{}'", size))
          .expected("a size like 640, or height and width like 384x640");
    }
  }
  return options;
}

Json toJson(std::span<const TensorInfo> tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = Json::array();
    for (const std::string& dimension : tensor.dimensions) {
      int64_t size = 0;
      shape.push_back(parseWhole(dimension, size) ? Json(size) : Json(dimension));
    }
    list.push_back({{"name", tensor.name}, {"type", tensor.type}, {"shape", shape}});
  }
  return list;
}

Json toJson(const ConvertReport& report, const Arguments& arguments) {
  const Verification& check = report.verification;
  const auto textOrNull = [](const std::string& text) {
    return text.empty() ? Json() : Json(text);
  };
  return {{"output", arguments.output.string()},
          {"head", textOrNull(report.head)},
          {"classes", report.classes > 0 ? Json(report.classes) : Json()},
          {"nms", textOrNull(arguments.form)},
          {"opset", report.opset},
          {"inputs", toJson(report.inputs)},
          {"outputs", toJson(report.outputs)},
          {"verification",
           {{"done", check.done},
            {"batch_sizes", check.batchSizes},
            {"largest_difference", check.largestDifference},
            {"detections", check.detections},
            {"unchecked", check.unchecked}}},
          {"warnings", report.warnings},
          {"seconds", report.seconds}};
}

void printText(const ConvertReport& report, const Arguments& arguments) {
  const auto line = [](const char* label, const std::string& text) {
    printLine(fmt::format("  {:<12}{}", label, text));
  };
  const auto tensor = [&](const char* label, const TensorInfo& info) {
    line(label, fmt::format("{} {} [{}]", info.name, info.type, fmt::join(info.dimensions, ",")));
  };
  printLine(fmt::format("Wrote {} in {:.2f} s", arguments.output.string(), report.seconds));
  if (!report.head.empty()) {
    line("head", fmt::format("{}, {} class{}", report.head, report.classes,
                             report.classes == 1 ? "" : "es"));
  }
  for (const TensorInfo& input : report.inputs) tensor("input", input);
  for (const TensorInfo& output : report.outputs) tensor("output", output);
  const Verification& check = report.verification;
  if (check.done) {
    const std::string audited =
        arguments.form.empty() ? "" : fmt::format(", {} detections audited", check.detections);
    line("verified",
         fmt::format("at batch {}: largest difference {:.2g}{}", fmt::join(check.batchSizes, ", "),
                     check.largestDifference, audited));
  }
  for (const std::string& gap : check.unchecked) line("not checked", gap);
}

void addNmsOptions(CLI::App& command, Arguments& arguments, const CLI::Validator& notEmpty) {
  CLI::Option* form = command
                          .add_option("--nms", arguments.form,
                                      "Put NMS inside: onnx, fused, trt-efficient or trt-batched")
                          ->type_name("FORM")
                          ->check(notEmpty);
  NmsOptions& nms = arguments.nms;
  for (CLI::Option* option :
       {command.add_option("--conf", nms.confidence, "A detection scores above this")
            ->capture_default_str(),
        command
            .add_option("--iou", nms.iou, "Drop a box whose IoU with a better one is above this")
            ->capture_default_str(),
        command.add_option("--max-det", nms.maxDetections, "Rows of output per image")
            ->capture_default_str(),
        command.add_option("--top-k", nms.topK,
                           "Only this many best candidates of an image enter NMS (default: all)"),
        command.add_flag("--agnostic", nms.agnostic, "Boxes suppress those of other classes too"),
        command.add_flag("--multi-label", nms.multiLabel,
                         "A box may be reported under several classes")}) {
    option->needs(form);
  }
}

}  // namespace

Action addConvert(CLI::App& command) {
  const auto arguments = std::make_shared<Arguments>();
  ConvertOptions& options = arguments->options;
  const CLI::Validator notEmpty(
      [](const std::string& value) { return value.empty() ? "the value is empty" : ""; }, "");
  command.description("Edit a model, check that it still computes the same, and write it");
  command.footer(
      "Example:\n  graft convert yolov8n.onnx -o det.onnx --dynamic-batch --nms fused --names "
      "coco.txt");
  command.add_option("model", arguments->model, "An ONNX file")->required()->type_name("FILE");
  command.add_option("-o,--output", arguments->output, "The file to write")
      ->required()
      ->type_name("FILE");
  command.add_flag("--dynamic-batch", options.dynamicBatch, "Take any batch size");
  command
      .add_option("--names", options.names,
                  "Class names: a text, YAML or JSON file, or a list like cat,dog")
      ->type_name("FILE_OR_LIST")
      ->check(notEmpty);
  addNmsOptions(command, *arguments, notEmpty);
  command
      .add_option("--head", options.head,
                  "The kind of head, if the graph does not show it: yolov5, yolov6, yolov7, "
                  "yolov8, yolo11, yolo12, yolox or yolox-decoded")
      ->type_name("NAME");
  command.add_option("--head-tensor", options.headTensor, "The value that holds the head")
      ->type_name("NAME");
  command
      .add_option(
          "--preprocess", options.preprocess,
          "Store this pre-processing, not the head's usual one: letterbox, yolox or yolox-legacy")
      ->type_name("NAME");
  command.add_option("--imgsz", arguments->size, "The input size, where the model leaves it open")
      ->type_name("HxW");
  command.add_option("--opset", options.opset, "Convert to this version of the standard opset");
  CLI::Option* samples =
      command
          .add_option("--sample", options.samples, "Pictures, folders or NumPy files to verify on")
          ->type_name("FILE");
  command.add_flag("--no-verify", arguments->noVerify, "Write the model without running it")
      ->excludes(samples);

  return [arguments](const Common& common) {
    const ConvertReport report =
        convert(arguments->model, arguments->output, optionsFrom(*arguments, common));
    printWarnings(report.warnings);
    if (common.json) {
      printJson(toJson(report, *arguments));
    } else {
      printText(report, *arguments);
    }
    return kDone;
  };
}

}  // namespace graft::cli
