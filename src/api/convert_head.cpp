#include <algorithm>

#include "api/conversion.h"
#include "detect/anchors.h"
#include "detect/dense_head.h"
#include "detect/names.h"
#include "detect/plugins/wiring.h"
#include "detect/quantised_head.h"
#include "detect/tail.h"
#include "image/presets.h"

namespace graft::api {
namespace {

using detect::HeadRequest;
using detect::NmsRules;

// What the user says replaces what the file has stored.
HeadRequest requestOf(const ConvertOptions& options, HeadRequest request) {
  if (!options.head.empty()) {
    const detect::HeadKind& kind = detect::headKindNamed(options.head);
    if (kind.name != request.kind) request.task.reset();
    request.kind = kind.name;
  }
  if (!options.headTensor.empty()) request.tensors = options.headTensor;
  if (!options.anchors.empty()) request.anchors = detect::readAnchors(options.anchors);
  if (const auto& points = options.keypoints) {
    if ((*points)[0] < 1 || (*points)[0] > image::kLargestSide || (*points)[1] < 2 ||
        (*points)[1] > 3) {
      throw badInput("--keypoints is {}x{}", (*points)[0], (*points)[1])
          .expected("a number of points, and 2 or 3 numbers for each");
    }
    request.keypoints = points;
    request.task = Task::kPose;
  }
  if (!options.names.empty()) request.names = std::ssize(detect::readNames(options.names, 0));
  return request;
}

std::optional<NmsRules> takeOffOurs(Conversion& conversion) {
  const std::optional<NmsRules> rules =
      detect::removeNmsTail(conversion.model, conversion.settings);
  if (rules) conversion.changed();
  return rules;
}

bool namesCandidates(const std::string& kind) {
  return !kind.empty() && detect::headKindNamed(kind).rows == detect::RowFormat::kNone;
}

// An export's own TopK or NMS comes off, unless the user has said where the head is.
std::optional<NmsRules> takeOffExported(Conversion& conversion) {
  HeadRequest& request = conversion.settings.head;
  const graph::Model& model = conversion.model;
  const auto chooses = [](const graph::Node& node) {
    return node.is("TopK") || detect::isStandardNms(node);
  };
  if (!request.tensors.empty() || namesCandidates(request.kind) ||
      model.graph().findNode(chooses) == nullptr) {
    return std::nullopt;
  }
  const std::optional<detect::DenseHead> dense =
      detect::findDenseHead(model, conversion.measurement().shapes);
  if (!dense) return std::nullopt;
  detect::cutAfter(conversion.model, dense->values);
  conversion.changed();
  request.kind = dense->kind->name;
  request.tensors = dense->values[0];
  return dense->rules;
}

void note(Conversion& conversion, const detect::Wiring& wiring, bool rebuilt) {
  if (wiring.doubt) conversion.report.warnings.push_back(wiring.doubt->message);
  for (const Finding& finding : wiring.findings) {
    if (finding.id == "false-dynamic-batch" && conversion.options.batch == 0) {
      conversion.dynamicBatch = true;
    }
    if (rebuilt || finding.id == "false-dynamic-batch") {
      conversion.report.repaired.push_back({finding.id, finding.severity, finding.message});
    } else if (finding.severity != Finding::Severity::kNote) {
      conversion.report.warnings.push_back(finding.message + "; --nms mends that");
    }
  }
}

// A plugin comes off if NMS is asked for, or if the graph proves its wiring wrong. --lower keeps
// the results as they are, unless there are none.
std::optional<NmsRules> takeOffPlugin(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  const std::vector<detect::Plugin> plugins = detect::findPlugins(conversion.model);
  if (plugins.size() != 1 || (!options.nms && conversion.settings.nms) ||
      !options.headTensor.empty() || conversion.settings.embedsPreprocess()) {
    return std::nullopt;
  }
  const detect::Plugin& plugin = plugins[0];
  HeadRequest request = requestOf(options, {.imageSize = conversion.settings.head.imageSize});
  if (!request.kind.empty() &&
      detect::headKindNamed(request.kind).rows != detect::RowFormat::kNone) {
    return std::nullopt;
  }
  std::optional<detect::Wiring> wiring;
  try {
    wiring = detect::examineWiring(conversion.model, plugin, conversion.inputs(), request,
                                   conversion.session);
  } catch (const Error&) {
    if (options.nms) throw;
    return std::nullopt;
  }
  const bool ours = conversion.settings.nms.has_value();
  const bool rebuilt = options.nms || (options.lower ? wiring->broken : wiring->faulty);
  note(conversion, *wiring, rebuilt);
  if (!rebuilt) return std::nullopt;

  NmsRules rules = std::exchange(conversion.settings.nms, std::nullopt).value_or(plugin.rules);
  if (!options.nms && std::ranges::all_of(plugin.node->outputs(), [](const graph::Value* v) {
        return v != nullptr && v->isOutput();
      })) {
    for (const graph::Value* output : plugin.node->outputs()) {
      conversion.outputNames.push_back(output->name());
    }
  }
  rules.confidence = std::max(rules.confidence, 0.0F);
  if (options.batch == 0) conversion.dynamicBatch |= conversion.inputs().hasOpenBatch() && !ours;
  const auto size = conversion.settings.head.imageSize;
  conversion.settings.head = detect::detachPlugin(conversion.model, plugin, *wiring,
                                                  conversion.inputs(), conversion.report.warnings);
  conversion.settings.head.imageSize = size;
  conversion.changed();
  return rules;
}

// The settings and the check find the head by its name, so no output of NMS may take that.
void keepNames(Conversion& conversion, detect::Head& head, const detect::NmsPlan& plan) {
  std::vector<std::string> taken = detect::outputNames(plan.form, /*withExtras=*/true);
  taken.insert(taken.end(), conversion.outputNames.begin(), conversion.outputNames.end());
  graph::Rewriter rewriter(conversion.model, "graft/");
  for (std::string& name : head.sources) {
    graph::Value* value = conversion.model.graph().find(name);
    if (std::ranges::count(taken, name) == 0 || value->producer() == nullptr) continue;
    rewriter.rename(*value, "head");
    if (head.tensor == name) head.tensor = value->name();
    name = value->name();
  }
}

void prepareForNms(Conversion& conversion, detect::Head& head, const NmsRules& rules) {
  if (head.isFinal()) {
    const graph::Node* nms = detect::findNms(conversion.model);
    Error error = nms != nullptr
                      ? badInput("the model has NMS inside already: {}", nms->describe())
                      : badInput("the model's {} head gives final results, which take no NMS",
                                 head.kind->name);
    throw std::move(error).hint(
        "leave out --nms, as `graft run` runs it as it is; or name the values before that with "
        "--head-tensor");
  }
  Warnings& warnings = conversion.report.warnings;
  const detect::NmsPlan& plan =
      conversion.nms.emplace(detect::planNms(rules, head.extras, warnings));
  keepNames(conversion, head, plan);
  const std::string before = head.tensor;
  const size_t nodes = conversion.model.graph().nodes().size();
  const std::vector<std::string> unused =
      detect::exposeHead(conversion.model, conversion.inputs(), head);
  // Most heads are an output already, and measuring the shapes again would take a run.
  if (head.tensor != before || conversion.model.graph().nodes().size() != nodes) {
    conversion.changed();
  }
  conversion.settings.head.tensors = fmt::format("{}", fmt::join(head.sources, ","));
  if (!unused.empty()) {
    warnings.push_back(fmt::format("NMS reads '{}'; the other outputs are dropped: {}",
                                   conversion.settings.head.tensors, fmt::join(unused, ", ")));
  }
}

bool isUsualFor(const std::string& kind, const std::optional<image::Preprocess>& preprocess) {
  const std::string_view usual = detect::headKindNamed(kind).preprocess;
  return !usual.empty() && preprocess == image::presetNamed(usual).preprocess;
}

// A raw head that gets no NMS is written as it is, since its reader may rely on that.
void mendScores(Conversion& conversion) {
  const std::optional<Finding> ruin = detect::findRuinedScores(conversion.model);
  if (!ruin) return;
  Warnings& warnings = conversion.report.warnings;
  if (!conversion.options.nms && detect::findNms(conversion.model) == nullptr) {
    const std::optional<detect::Head> head = conversion.outputHeadIfAny();
    if (!head) return;
    if (!head->isFinal()) return warnings.push_back(ruin->message + "; --nms mends that");
  }
  detect::mendRuinedScores(conversion.model);
  conversion.changed();
  conversion.report.repaired.push_back(*ruin);
  warnings.push_back(ruin->message + "; they now stay in float32, so the results change");
}

}  // namespace

void prepareHead(Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  detect::Settings& settings = conversion.settings;
  const std::string storedKind = settings.head.kind;
  mendScores(conversion);
  // Built anew, our NMS takes a batch as it is; as standard ops for one image it would need a Loop.
  const bool rebatched = settings.nms && (options.dynamicBatch || options.batch > 0) &&
                         !options.lower && !conversion.inputs().hasOpenBatch() &&
                         detect::findPlugins(conversion.model).size() ==
                             (detect::isPlugin(settings.nms->form) ? 1 : 0);
  const std::vector<TensorInfo> outputs = conversion.describeOutputs();
  std::optional<NmsRules> before =
      options.nms || rebatched ? takeOffOurs(conversion) : std::nullopt;
  if (before && !options.nms && outputs.size() == 4) {
    std::ranges::transform(outputs, std::back_inserter(conversion.outputNames), &TensorInfo::name);
  }
  if (!before) before = takeOffPlugin(conversion);
  if (!settings.nms) settings.head = requestOf(options, settings.head);
  bool exported = false;
  if (options.nms && !before) {
    before = takeOffExported(conversion);
    exported = before.has_value();
  }
  const bool addsNms = options.nms || before;
  const bool needed = addsNms || !options.head.empty() || !options.headTensor.empty() ||
                      options.keypoints || !options.anchors.empty();
  Warnings notes;
  try {
    conversion.head = conversion.outputHead(notes);
  } catch (const Error&) {
    const graph::Node* nms = detect::findNms(conversion.model);
    if (addsNms && nms != nullptr && options.headTensor.empty()) {
      throw badInput("the model has NMS inside already: {}", nms->describe())
          .hint("convert the export without NMS, or name the values before it with --head-tensor");
    }
    if (needed) throw;
    return;
  }
  detect::Head& head = *conversion.head;
  // What the graph shows needs no proof, and a plugin's inputs have been examined.
  if (!settings.nms && !exported &&
      (!options.head.empty() || (options.nms && !before && !storedKind.empty()))) {
    detect::requirePossible(head, conversion.model, conversion.measurement(), settings.head);
  }
  if (needed) {
    conversion.report.warnings.insert(conversion.report.warnings.end(), notes.begin(), notes.end());
  }
  if (!settings.nms) {
    // What was stored only as the usual one of the old kind goes with it.
    if (!options.head.empty() && !storedKind.empty() && head.kind->name != storedKind &&
        options.preprocess.empty() && isUsualFor(storedKind, settings.preprocess)) {
      settings.preprocess.reset();
    }
    settings.remember(head);
  }
  if (addsNms) {
    const NmsRules rules = before.value_or(NmsRules{});
    prepareForNms(conversion, head,
                  detect::resolve(options.nms.value_or(NmsOptions{.form = rules.form}), rules));
  } else if (options.embedPreprocess && !head.isFinal()) {
    conversion.report.warnings.emplace_back(
        "--embed-preprocess needs final boxes, so --nms onnx is added");
    prepareForNms(conversion, head, detect::resolve({.form = NmsForm::kOnnx}));
  }
}

}  // namespace graft::api
