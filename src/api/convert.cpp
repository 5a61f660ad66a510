#include "graft/convert.h"

#include <algorithm>

#include "api/conversion.h"
#include "detect/names.h"
#include "detect/tail.h"
#include "graph/onnx_file.h"
#include "graph/rewriter.h"
#include "passes/opset.h"
#include "runtime/library.h"
#include "support/stopwatch.h"

namespace graft {
namespace {

using api::Conversion;

std::optional<passes::ImageSize> requestedSize(const ConvertOptions& options) {
  if (options.imageHeight == 0 && options.imageWidth == 0) return std::nullopt;
  const auto [low, high] = std::minmax(options.imageHeight, options.imageWidth);
  if (low < 1 || high > detect::kLargestSide) {
    throw badInput("--imgsz is {}x{}", options.imageHeight, options.imageWidth)
        .expected(fmt::format("sides from 1 to {}", detect::kLargestSide));
  }
  return passes::ImageSize{options.imageHeight, options.imageWidth};
}

const passes::Inputs& inputsOf(Conversion& conversion) {
  if (conversion.inputs) return *conversion.inputs;
  return conversion.inputs.emplace(conversion.model,
                                   conversion.settings.imageSize.value_or(passes::ImageSize{}));
}

const passes::Survey& surveyOf(Conversion& conversion) {
  if (conversion.survey) return *conversion.survey;
  return conversion.survey.emplace(
      passes::survey(conversion.model, inputsOf(conversion), conversion.session));
}

void chooseSize(Conversion& conversion, passes::ImageSize size) {
  conversion.settings.imageSize = size;
  if (const auto actual = inputsOf(conversion).imageSize(); actual && *actual != size) {
    throw badInput("--imgsz is {}x{}, but the model's input is fixed at {}x{}", size.height,
                   size.width, actual->height, actual->width);
  }
}

void findHead(Conversion& conversion, const ConvertOptions& options) {
  const bool needed = options.nms || !options.head.empty() || !options.headTensor.empty();
  if (const graph::Node* nms = detect::findNms(conversion.model)) {
    if (!needed) return;
    throw badInput("the model has NMS inside already: {}", nms->describe())
        .hint("convert the export without NMS instead");
  }
  detect::Settings& settings = conversion.settings;

  const detect::HeadRequest request{
      options.head.empty() ? settings.head : options.head,
      options.headTensor.empty() ? settings.headTensor : options.headTensor, settings.imageSize};
  try {
    Warnings warnings;
    const detect::Head& head = conversion.head.emplace(
        detect::findHead(conversion.model, surveyOf(conversion), request, warnings));
    if (needed) {
      conversion.warnings.insert(conversion.warnings.end(), warnings.begin(), warnings.end());
    }
    if (!settings.stored || !options.head.empty()) {
      settings.preprocess = detect::preprocessNamed(head.kind->preprocess);
    }
    settings.head = head.kind->name;
    settings.headTensor = request.tensor;
  } catch (const Error&) {
    if (needed) throw;
  }
}

void setNames(Conversion& conversion, const ConvertOptions& options) {
  const int64_t classes = conversion.head ? conversion.head->classes : conversion.settings.classes;
  const std::optional<std::string> stored = conversion.model.metadata(detect::kNamesKey);
  if (!options.names.empty()) {
    conversion.model.setMetadata(detect::kNamesKey,
                                 detect::formatNames(detect::readNames(options.names, classes)));
    if (classes == 0) {
      conversion.warnings.emplace_back(
          "the model shows no number of classes, so the names could not be counted against it");
    }
  } else if (stored && options.nms) {
    // Leaves one entry: a second would fail ONNX's checker.
    conversion.model.setMetadata(detect::kNamesKey, *stored);
    detect::storedNames(stored, classes, conversion.warnings);
  }
}

// Verification finds the head by its name in both models, so no output may take that name.
void keepHeadName(Conversion& conversion, detect::Head& head, NmsForm form) {
  graph::Value* value = conversion.model.graph().find(head.tensor);
  if (std::ranges::count(detect::outputNames(form), head.tensor) == 0 ||
      value->producer() == nullptr) {
    return;
  }
  graph::Rewriter rewriter(conversion.model, "graft/");
  rewriter.rename(*value, "head");
  head.tensor = value->name();
  conversion.survey.reset();
}

void rewrite(Conversion& conversion, const ConvertOptions& options) {
  graph::Model& model = conversion.model;
  if (options.opset != 0) {
    passes::changeOpset(model, options.opset);
    conversion.survey.reset();
  }
  if (options.dynamicBatch) {
    conversion.axes = passes::makeBatchDynamic(model, surveyOf(conversion));
  }
  if (!conversion.nms || !conversion.head) return;

  std::vector<std::string> dropped;
  for (const graph::Declaration& output : model.graph().outputs()) {
    dropped.push_back(output.value->name());
  }
  if (dropped.size() > 1) {
    std::erase(dropped, conversion.head->tensor);
    conversion.warnings.push_back(fmt::format("NMS reads '{}'; the other outputs are dropped: {}",
                                              conversion.head->tensor, fmt::join(dropped, ", ")));
  }
  detect::addNmsTail(model, inputsOf(conversion), *conversion.head, *conversion.nms);
  if (options.opset != 0 && model.opset() != options.opset) {
    throw badInput("--opset is {}, but this NMS needs {} or more", options.opset, model.opset());
  }
  conversion.settings.nms = options.nms;
  conversion.settings.classes = conversion.head->classes;
  conversion.settings.headTensor.clear();
}

Verification check(Conversion& conversion, const onnx::ModelProto& original,
                   const ConvertOptions& options) {
  if (!options.verify) return {.unchecked = {"anything, because verification was turned off"}};
  runtime::loadLibrary(options.ort);
  try {
    return api::checkConversion(conversion, inputsOf(conversion), original, options);
  } catch (const Error& error) {
    const bool graphChanged = options.dynamicBatch || options.nms || options.opset != 0;
    if (graphChanged || !options.samples.empty()) throw;
    return {.unchecked = {fmt::format("the graph, which is unchanged but could not be compared: {}",
                                      error.found().empty() ? error.message() : error.found())}};
  }
}

TensorInfo describeValue(const graph::Declaration& declaration) {
  TensorInfo info{declaration.value->name(), nameOf(declaration.type()), {}};
  for (const auto& dim : declaration.proto.type().tensor_type().shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    info.dimensions.emplace_back(fixed ? std::to_string(dim.dim_value())
                                       : std::string(dim.dim_param()));
    if (info.dimensions.back().empty()) info.dimensions.back() = "?";
  }
  return info;
}

ConvertReport describeResult(const Conversion& conversion) {
  ConvertReport report{.opset = conversion.model.opset(), .warnings = conversion.warnings};
  if (conversion.head) {
    std::tie(report.head, report.classes) =
        std::pair(conversion.head->kind->name, conversion.head->classes);
  }
  for (const graph::Declaration* input : conversion.model.graph().feeds()) {
    report.inputs.push_back(describeValue(*input));
  }
  for (const graph::Declaration& output : conversion.model.graph().outputs()) {
    report.outputs.push_back(describeValue(output));
  }
  return report;
}

}  // namespace

ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& output,
                      const ConvertOptions& options) {
  const Stopwatch watch;
  Conversion conversion{.model = graph::readModel(model), .session = {.ort = options.ort}};
  if (options.nms) conversion.nms = detect::planNms(*options.nms, conversion.warnings);
  if (!options.head.empty()) detect::headKindNamed(options.head);
  conversion.model.graph().sort();
  conversion.settings = detect::readSettings(conversion.model);
  if (const auto size = requestedSize(options)) chooseSize(conversion, *size);
  if (options.dynamicBatch || options.nms) passes::inlineFunctions(conversion.model);

  findHead(conversion, options);
  if (!options.preprocess.empty()) {
    conversion.settings.preprocess = detect::preprocessNamed(options.preprocess);
  }
  setNames(conversion, options);
  if (conversion.head && options.nms) keepHeadName(conversion, *conversion.head, options.nms->form);

  const onnx::ModelProto original =
      options.verify ? conversion.model.toProto() : onnx::ModelProto();
  rewrite(conversion, options);
  if (options.nms || !options.head.empty() || !options.headTensor.empty() ||
      !options.preprocess.empty() || requestedSize(options)) {
    detect::writeSettings(conversion.model, conversion.settings);
  }
  Verification verification = check(conversion, original, options);
  graph::writeModel(conversion.model.toProto(), output);

  ConvertReport report = describeResult(conversion);
  report.verification = std::move(verification);
  report.seconds = watch.seconds();
  return report;
}

}  // namespace graft
