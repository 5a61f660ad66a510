#include "graft/convert.h"

#include <algorithm>

#include "api/conversion.h"
#include "api/open_reader.h"
#include "api/outputs.h"
#include "compile/trials.h"
#include "detect/names.h"
#include "detect/normalisation.h"
#include "detect/plugins/plugin.h"
#include "detect/tail.h"
#include "detect/ultralytics.h"
#include "graph/onnx_file.h"
#include "image/folders.h"
#include "image/presets.h"
#include "passes/engines.h"
#include "passes/half/half.h"
#include "passes/opset.h"
#include "passes/repair.h"
#include "precision/half.h"
#include "precision/int8/quantise.h"
#include "runtime/library.h"
#include "runtime/time_limit.h"
#include "support/stopwatch.h"
#include "verify/difference.h"
#include "verify/paddle_import.h"

namespace graft {
namespace {

using api::Conversion;
using verify::Demand;
using verify::Original;

constexpr int64_t kLargestBatch = 4096;

void checkOptions(const ConvertOptions& options) {
  if (options.nms) detect::resolve(*options.nms);
  if (!options.head.empty()) detect::headKindNamed(options.head);
  if (options.batch < 0 || options.batch > kLargestBatch) {
    throw badInput("--batch is {}", options.batch).expected(fmt::format("1 to {}", kLargestBatch));
  }
  if (options.lower && options.nms && options.nms->form != NmsForm::kOnnx) {
    throw badInput("--lower would undo --nms {}", nameOf(options.nms->form))
        .hint("--nms onnx uses only standard ops");
  }
  if (options.lower && options.fuse) throw badInput("--fuse would undo --lower");
  if (options.accuracy.isAsked() && !options.fp16 && !options.int8) {
    throw badInput("--data and --max-drop need --int8 or --fp16");
  }
  const std::optional<double> tolerance = options.fp16 ? options.fp16->tolerance : std::nullopt;
  if (options.int8 && tolerance) {
    throw badInput("--tolerance does not apply to int8")
        .hint("--max-drop limits what the task loses");
  }
  precision::checkAccuracyOptions(options.accuracy, tolerance);
  Warnings ignored;
  detect::inPixelValues({options.mean, options.deviation}, ignored);
}

bool edits(const ConvertOptions& options) {
  return options.dynamicBatch || options.batch > 0 || options.nms || options.fp16 || options.int8 ||
         options.lower || options.fuse || options.embedPreprocess;
}

bool tellsOfHead(const ConvertOptions& options) {
  return !options.head.empty() || !options.headTensor.empty() || !options.preprocess.empty() ||
         options.imageHeight != 0 || options.mean || options.deviation || options.keypoints ||
         !options.anchors.empty();
}

// They would take its NMS off, and with that the step back to the picture's pixels.
void refuseEditsOfEmbedded(const ConvertOptions& options) {
  if (!options.dynamicBatch && options.batch == 0 && !options.nms && !tellsOfHead(options) &&
      !options.embedPreprocess) {
    return;
  }
  throw badInput(
      "the model has its pre-processing inside, so its batch, head, NMS and pre-processing are "
      "settled")
      .hint("convert the export again, with these options and --embed-preprocess");
}

// No edit can look into an engine, so a compiled model must be lowered for it.
void lowerEngines(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  if (passes::findEngines(conversion.model).empty()) return;
  if (!options.lower) {
    if (!edits(options) && options.opset == 0) return;
    throw badInput("the model is compiled, and its engines cannot be edited")
        .hint("add --lower, and compile the result again");
  }
  std::optional<graph::Model> compiled;
  if (options.verify) compiled.emplace(conversion.model.toProto());
  conversion.report.lowered = passes::expandEngines(conversion.model);
  conversion.changed();
  if (!compiled) return;
  const auto& files = conversion.evidence.samples;
  const passes::ShapeRanges ranges = compiler::findRanges(
      conversion.model, conversion.declaredInputs(), {}, files, /*required=*/false);
  const Original plain = conversion.snapshot().value();
  verify::append(conversion.report.verification,
                 verify::checkCompiled(plain, *compiled,
                                       compiler::trialsFor(plain.samples, ranges, false, files),
                                       verify::Coverage::kTrials, options.ort));
}

void inlineFunctions(Conversion& conversion) {
  if (!conversion.model.hasFunctions()) return;
  const std::optional<Original> original = conversion.snapshot();
  passes::inlineFunctions(conversion.model);
  conversion.changed();
  conversion.checkAgainst(original, Demand::kNothing);
}

void repair(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  if (edits(options)) inlineFunctions(conversion);
  if (conversion.origin.isPaddle) return;  // the import is Graft's own work
  std::vector<Finding>& repaired = conversion.report.repaired;
  repaired = passes::repairFile(conversion.model);
  std::ranges::move(detect::mendPluginDeclarations(conversion.model, /*shapes=*/!options.lower),
                    std::back_inserter(repaired));
  conversion.changed();
  std::ranges::move(conversion.mendOpenSize(), std::back_inserter(repaired));
  std::ranges::move(conversion.mendRowCounts(), std::back_inserter(repaired));
}

void settlePreprocess(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  const detect::Head* head = conversion.head ? &*conversion.head : nullptr;
  std::optional<image::Preprocess> preprocess = conversion.preprocessFor(head);
  if (options.mean || options.deviation) {
    if (!preprocess) {
      preprocess = image::presetNamed(head != nullptr ? "imagenet-crop" : "letterbox").preprocess;
    }
    const auto [mean, deviation] =
        detect::inPixelValues({options.mean, options.deviation}, conversion.report.warnings);
    if (preprocess->pad == preprocess->mean) preprocess->pad = mean.value_or(preprocess->mean);
    preprocess->mean = mean.value_or(preprocess->mean);
    preprocess->deviation = deviation.value_or(preprocess->deviation);
  }
  conversion.settings.preprocess = preprocess;
  conversion.requirePreprocess(head);
  if (preprocess) conversion.report.preprocess = image::inWords(*preprocess);
  conversion.report.preprocessFile = conversion.origin.preprocessFile;
}

void setNames(Conversion& conversion) {
  std::optional<detect::Head> head = conversion.head;
  if (!head && !conversion.options.names.empty()) head = conversion.decodedHeadIfAny();
  Warnings& warnings = conversion.report.warnings;
  const int64_t classes = head ? head->classes : 0;
  if (const std::string& names = conversion.options.names; !names.empty()) {
    const bool background = head && head->kind->background;
    conversion.model.setMetadata(
        detect::kNamesKey, detect::formatNames(detect::readNames(names, classes, background)));
    if (classes == 0) {
      warnings.emplace_back(
          "the model shows no number of classes, so the names could not be counted against it");
    }
  } else if (conversion.nms) {
    detect::storedNames(conversion.model.metadata(detect::kNamesKey), classes, warnings);
  }
}

void changeBatch(Conversion& conversion, std::optional<Original>& original) {
  const int64_t size = conversion.options.batch > 0 ? conversion.options.batch : kDynamic;
  passes::BatchResult result = passes::makeBatchDynamic(conversion.model, conversion.measurement(),
                                                        size, conversion.report.warnings);
  if (passes::isHalf(conversion.model)) passes::shieldProducts(conversion.model);
  conversion.changed();
  conversion.report.loopedNodes = static_cast<int64_t>(result.loopedNodes);
  if (result.loopedNodes > 0) {
    conversion.report.warnings.push_back(
        fmt::format("{} node{} once per image, in a Loop, and gain{} no speed from a batch: {}",
                    result.loopedNodes, result.loopedNodes == 1 ? " runs" : "s run",
                    result.loopedNodes == 1 ? "s" : "", result.loopReason));
  }
  if (original) original->batch = std::move(result);
}

void addNms(Conversion& conversion, std::optional<Original>& original) {
  if (!conversion.nms || !conversion.head) return;
  const detect::Head& head = *conversion.head;
  const detect::NmsPlan& plan = *conversion.nms;
  detect::Head rows =
      detect::addNmsTail(conversion.model, conversion.inputs(), head, plan, conversion.outputNames);
  conversion.changed();
  if (original) original->rows = std::move(rows);
  conversion.settings.nms = plan.asked;
  conversion.settings.classes = head.classes;
}

void convertToHalf(Conversion& conversion, std::optional<Original>& original,
                   precision::AccuracyGuard* accuracy) {
  const Fp16Options& options = conversion.options.fp16.value();
  ConvertReport& report = conversion.report;
  const detect::Head* head = conversion.head ? &*conversion.head : nullptr;
  const passes::Samples samples = conversion.samples(head);
  if (original) original->tolerance = options.tolerance.value_or(verify::kLowPrecisionTolerance);
  report.fp16 = precision::convertToHalf(
      conversion, samples, options, options.inputsAndOutputs && !conversion.nms,
      original ? &*original : nullptr, accuracy, report.warnings);
  if (original && !report.fp16) original->tolerance.reset();
}

// No tolerance holds between the two precisions then, so later edits are checked against the
// result.
void lowerByTask(Conversion& conversion, bool quantises, bool half) {
  const ConvertOptions& options = conversion.options;
  ConvertReport& report = conversion.report;
  const passes::Samples samples = conversion.samples(conversion.head ? &*conversion.head : nullptr);
  precision::AccuracyGuard guard(conversion, samples, options.accuracy, quantises);
  if (quantises) {
    report.int8 = precision::quantise(
        conversion, samples,
        {precision::Scheme::kSymmetric, options.int8.value().keep, options.accuracy}, guard);
  }
  if (half && precision::takesHalf(conversion.model, report.warnings)) {
    std::optional<Original> original(std::in_place, conversion, samples, std::nullopt);
    convertToHalf(conversion, original, &guard);
  }
  report.accuracy = guard.accepted();
  if (!guard.measures()) report.verification.unchecked.emplace_back(precision::kUnguardedNote);
}

// Returns the original to check the result against.
std::optional<Original> rewrite(Conversion& conversion, bool quantises, bool half) {
  const ConvertOptions& options = conversion.options;
  std::optional<Original> original = conversion.snapshot();
  if (options.opset != 0) {
    passes::changeOpset(conversion.model, options.opset);
    conversion.changed();
    if (half || quantises) {  // its tolerance would hide a small fault
      conversion.checkAgainst(original, Demand::kOneRun);
      original = conversion.snapshot();
    }
  }
  if (quantises || (half && options.accuracy.isAsked())) {
    lowerByTask(conversion, quantises, half);
    original = conversion.snapshot();
  } else if (half) {
    convertToHalf(conversion, original, nullptr);
  }
  if (conversion.dynamicBatch || options.batch > 0) changeBatch(conversion, original);
  addNms(conversion, original);
  if (options.lower) api::lower(conversion);
  if (options.fuse) api::fuse(conversion);
  if (options.nms && detect::isPlugin(options.nms->form) && !options.fuse) {
    api::prepareForTensorRt(conversion);
  }
  if (options.opset != 0 && conversion.model.opset() != options.opset) {
    throw badInput("--opset is {}, but this {} needs {} or more", options.opset,
                   conversion.nms ? "NMS" : "conversion", conversion.model.opset());
  }
  return original;
}

// Metadata alone can be written to a model that does not run here.
void checkUnchanged(Conversion& conversion) {
  try {
    conversion.checkAgainst(conversion.snapshot(), Demand::kUnchanged);
  } catch (const Error& error) {
    if (!conversion.options.samples.empty()) throw;
    conversion.report.verification.unchecked.push_back(
        fmt::format("the graph, which is unchanged but could not be run: {}", error.message()));
  }
}

void storeSettings(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  // Behind a Loop, or as standard ops, a head may no longer show what it is.
  const bool hidden =
      conversion.head && (conversion.report.loopedNodes > 0 || !conversion.report.lowered.empty());
  if (tellsOfHead(options) || hidden || conversion.nms ||
      conversion.model.metadata(detect::kSettingsKey)) {
    detect::writeSettings(conversion.model, conversion.settings);
  }
  const bool rows = conversion.nms && !detect::isPlugin(conversion.nms->form);
  const bool reshaped = conversion.nms || conversion.dynamicBatch || options.batch > 0;
  const detect::Head* head = conversion.head ? &*conversion.head : nullptr;
  if (head != nullptr && reshaped && head->extras.task != Task::kSemantic) {
    detect::describeForUltralytics(conversion.model, conversion.inputs(), *head, rows);
  }
}

}  // namespace

std::optional<Original> api::Conversion::snapshot() {
  if (!options.verify) return std::nullopt;
  const bool isRead = head && (nms || head->isFinal()) && head->extras.task != Task::kSemantic;
  return Original(*this, samples(head ? &*head : nullptr), isRead ? head : std::nullopt);
}

bool api::Conversion::checkAgainst(const std::optional<Original>& original, Demand demand) {
  if (!original) return false;
  const Verification found = verify::checkEdits(*original, *this, demand);
  verify::append(report.verification, found);
  return !found.batchSizes.empty();
}

ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& output,
                      const ConvertOptions& options) try {
  const Stopwatch watch;
  checkOptions(options);
  Conversion conversion(model, options);
  ConvertReport& report = conversion.report;
  api::checkOutputPaths(conversion.origin, output, options);
  image::warnOfSkippedFiles(options.samples, conversion.origin.warnings);
  if (conversion.settings.embedsPreprocess()) refuseEditsOfEmbedded(options);
  conversion.choosePreprocess(options.preprocess);
  if (options.verify) runtime::loadLibrary(options.ort);
  conversion.takeEvidence(options.samples, options.batchAxes);
  conversion.evidence.needsValues = options.verify || options.fp16 || options.int8;
  if (!options.batchAxes.empty()) conversion.declaredInputs();  // refuses wrong names at once
  conversion.chooseSize({options.imageHeight, options.imageWidth});
  api::takeTextSamples(conversion, options.accuracy, options.int8 || options.accuracy.isAsked());
  const bool imported = conversion.origin.isPaddle;
  report.warnings = conversion.origin.warnings;
  if (imported && options.verify) {
    report.verification = verify::checkImport(conversion, report.warnings);
  }
  lowerEngines(conversion);
  repair(conversion);
  if (options.lower || options.int8) api::lowerOrtOps(conversion);
  const bool quantises =
      options.int8 && precision::needsQuantising(conversion.model, precision::Scheme::kSymmetric,
                                                 !options.samples.empty(), report.warnings);
  const bool half =
      options.fp16 && (quantises || precision::takesHalf(conversion.model, report.warnings));
  // Finding a head may cost a run, and a plain import has no use for it.
  if (!imported || edits(options) || tellsOfHead(options) || !options.names.empty() ||
      !options.samples.empty()) {
    api::prepareHead(conversion);
  }
  settlePreprocess(conversion);
  setNames(conversion);

  const bool batches = conversion.dynamicBatch || options.batch > 0 || conversion.nms;
  const bool others = options.lower || options.fuse || options.opset != 0;
  const std::optional<Original> original =
      quantises || half || batches || others ? rewrite(conversion, quantises, half) : std::nullopt;
  const bool reshapes = batches || report.fp16 || report.int8;
  Warnings& unchecked = report.verification.unchecked;
  storeSettings(conversion);

  const bool replaces = !report.lowered.empty() || !report.fused.empty();
  if (!options.verify) {
    unchecked = {"anything, because verification was turned off"};
  } else if (reshapes || others) {
    conversion.checkAgainst(original, replaces && !reshapes ? Demand::kLoading : Demand::kOneRun);
  } else if (!imported) {
    checkUnchanged(conversion);
  }
  if (options.embedPreprocess) api::embedPreprocess(conversion);
  if (report.fp16 && options.samples.empty()) {
    unchecked.emplace_back("float16's ranges on real inputs; --sample gives some");
  }

  if (const auto& head = conversion.head) {
    report.head = head->kind->name;
    report.classes = head->classes;
    report.task = head->extras.task;
  }
  report.opset = conversion.model.opset();
  report.inputs = conversion.describeInputs();
  report.outputs = conversion.describeOutputs();
  graph::writeModel(conversion.model.release(), output);
  report.seconds = watch.seconds();
  return report;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
